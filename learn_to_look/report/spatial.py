"""The report's parts in three dimensions: an arm's mount, and a scene."""

from __future__ import annotations

import numpy as np

from learn_to_look.description.urdf import roll_pitch_yaw
from learn_to_look.estimation.results import Scene
from learn_to_look.estimation.spherical.arm.hand_eye import HandEye
from learn_to_look.report import charts
from learn_to_look.report.markup import Markup, columns, section, table, tag
from learn_to_look.storage.hand_eye import publisher_line


def mount(hand_eye: HandEye) -> Markup:
    pose = hand_eye.T_flange_camera
    turns_deg = np.degrees(roll_pitch_yaw(pose[:3, :3]))
    place = [(axis, f"{1e3 * m:.1f}", "mm") for axis, m in zip("xyz", pose[:3, 3], strict=True)]
    names = "roll", "pitch", "yaw"
    turn = [(name, f"{deg:.2f}", "deg") for name, deg in zip(names, turns_deg, strict=True)]
    return section(
        "The camera on the flange",
        f"The pose of {hand_eye.camera} in {hand_eye.flange}, as hand_eye.yaml holds it. The"
        f" command below puts {hand_eye.root} into TF.",
        columns(table(place, "quantities"), table(turn, "quantities")),
        tag("pre", publisher_line(hand_eye)),
    )


def scene(seen: Scene, title: str, what: str) -> Markup:
    note = (
        f"{len(seen.landmarks)} {what} in their own colours, and the {len(seen.T_base_cameras)}"
        " poses of the camera, in metres from the base. What is flat should look flat, and"
        " lie at its true height."
    )
    views = charts.scene(seen, "From above", 35), charts.scene(seen, "From the side", 0)
    return section(title, note, columns(*views))
