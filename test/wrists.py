"""What the tests of arms share."""

import cv2
import numpy as np
from heads import SHIFT
from scipy.spatial.transform import Rotation

from learn_to_look import Learner, Settings
from learn_to_look.testing.wrist import CAMERA, FLANGE, JOINTS, START, URDF, Wrist

LINKS = ("forearm_link", "wrist_link", "hand_link", "tool0", "left_fingertip", "right_fingertip")


def wrist(seed=0, **faults):
    return Wrist(seed + SHIFT, **faults)


def new_learner(text=URDF, limits=None, **settings):
    return Learner.from_urdf(
        text, JOINTS, CAMERA, limits, SHIFT, settings=Settings(**settings), flange=FLANGE
    )


def calibrate(learner, arm, most=40):
    """Returns the postures that it visited, from the start on."""
    postures = [learner.gaze.posture if learner.gaze else START]
    learner.observe(arm.look(postures[0]), postures[0])
    while not ((progress := learner.progress()).done or progress.obstacle or len(postures) > most):
        postures.append(learner.next_posture())
        learner.observe(arm.look(postures[-1]), postures[-1])
    return postures


def farthest_m(arm, postures):
    """That any link goes from the first posture, on straight ways through the others."""
    ways = np.linspace(postures[:-1], postures[1:], 8).reshape(-1, len(JOINTS))
    places = np.array([[arm.link_pose(link, q)[:3, 3] for link in LINKS] for q in ways])
    return np.linalg.norm(places - places[0], axis=-1).max()


def jogged(count=12, spread=(0.1, 0.08, 0.1, 0.25, 0.2, 0.5)):
    """Postures that a user might choose."""
    return START + np.random.default_rng(SHIFT).uniform(-1, 1, (count, len(JOINTS))) * spread


def quaternions(pose):
    return [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]


def write_table(folder, frames, rows, header="x_m,y_m,z_m,qx,qy,qz,qw"):
    lines = [f"file,{header}"]
    for index, (frame, row) in enumerate(zip(frames, rows, strict=True)):
        cv2.imwrite(str(folder / f"{index}.png"), frame)
        lines.append(",".join([f"{index}.png", *(f"{value:.7f}" for value in row)]))
    (folder / "poses.csv").write_text("\n".join(lines))
    return folder / "poses.csv"
