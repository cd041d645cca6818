"""The report's parts in three dimensions: an arm's mount, and a scene."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.description.urdf import roll_pitch_yaw
from learn_to_look.estimation.results import Scene
from learn_to_look.estimation.spherical.arm.hand_eye import HandEye
from learn_to_look.report import charts
from learn_to_look.report.markup import Markup, columns, section, table, tag
from learn_to_look.storage.hand_eye import publisher_line

_HEADROOM_M = 0.7  # above the camera


def mount(hand_eye: HandEye) -> Markup:
    """Returns the section on the camera's pose on an arm's flange."""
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


def landmarks(seen: Scene) -> Markup:
    """Returns the section that shows an arm's landmarks and its camera's poses."""
    views = charts.scene(seen, "At a slant", 35, -60), charts.scene(seen, "From the side", 0, -90)
    return section("The cameras and the landmarks", _note(seen, "landmarks"), columns(*views))


def room(seen: Scene) -> Markup:
    """Returns the section that shows a head's room, without the ceiling, which would hide it."""
    is_low = seen.landmarks[:, 2] < seen.T_base_cameras[:, 2, 3].mean() + _HEADROOM_M
    if is_low.any():
        seen = replace(seen, landmarks=seen.landmarks[is_low], colours=seen.colours[is_low])
    x, y, _ = seen.T_base_cameras[:, :3, 2].mean(0)
    behind_deg = np.degrees(np.arctan2(-y, -x))
    views = [
        charts.scene(seen, "From behind the head", 25, behind_deg + 15),
        charts.scene(seen, "From above", 90, 180),
    ]
    return section("The room in 3D", _note(seen, "points below the ceiling"), columns(*views))


def _note(seen: Scene, what: str) -> str:
    return (
        f"{len(seen.landmarks)} {what} in their own colours, and the {len(seen.T_base_cameras)}"
        " poses of the camera, in metres from the base. What is flat should look flat, and"
        " lie at its true height."
    )
