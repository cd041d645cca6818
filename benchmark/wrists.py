"""A wrist camera's mount, against OpenCV's hand-eye methods on the same pictures of a board."""

from __future__ import annotations

import cv2
import numpy as np

from benchmark import common
from learn_to_look import Learner
from learn_to_look.description.flange import bare_flange
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import rigid
from learn_to_look.testing.wrist import (
    BOARD_CORNERS,
    BOARD_MIDDLE,
    FLANGE,
    SIZE,
    SQUARE_M,
    START,
    Wrist,
)

_PICTURES = 20
_SPREAD_RAD = np.array([0.2, 0.15, 0.2, 0.4, 0.35, 0.8])
_NOISE_RAD = np.radians(0.01)  # of an industrial arm's joints
_OFF_THE_BOARD = 0.3  # a tangent: any further, and it cannot be in view whole
_SLIPPED_PX = 0.3
_BOARD = SQUARE_M * np.mgrid[: BOARD_CORNERS[0], : BOARD_CORNERS[1], :1].T.reshape(-1, 3).astype(
    "f4"
)
_METHODS = "TSAI", "PARK", "HORAUD", "ANDREFF", "DANIILIDIS"


def wrists(quick: bool) -> None:
    runs = [_errors(seed) for seed in range(2 if quick else 8)]
    rows = []
    for name in runs[0]:
        off_deg, off_mm = np.sqrt(np.mean(np.square([each[name] for each in runs]), axis=0))
        rows.append((name, f"{off_deg:.3f}", f"{off_mm:.2f}"))
    title = f"The RMS error of the mount, over {len(runs)} arms with {_PICTURES} pictures each"
    common.print_table(title, ["method", "degrees", "mm"], rows)


def _errors(seed: int) -> dict[str, tuple[float, float]]:
    """Returns each method's degrees and millimetres. Every picture shows the whole board."""
    arm = Wrist(seed, noise_rad=_NOISE_RAD, board=True)
    rng = np.random.default_rng(seed)
    frames = []
    corners = []
    flanges = []
    while len(frames) < _PICTURES:
        posture = START + rng.uniform(-1, 1, len(START)) * _SPREAD_RAD
        towards = np.linalg.solve(arm.camera_pose(posture), [*BOARD_MIDDLE, 1])
        if np.hypot(*towards[:2]) > _OFF_THE_BOARD * towards[2]:
            continue
        frame = arm.look(posture)
        if (found := _corners(frame)) is not None:
            corners.append(found)
            frames.append(frame)
            flanges.append(arm.link_pose(FLANGE, posture))
    mounts = {"learn_to_look": _ours(frames, flanges), **_opencvs(corners, np.array(flanges))}
    return {name: arm.mount_error(mount) for name, mount in mounts.items()}


def _corners(frame: Array) -> Array | None:
    """As a careful user would, it drops a picture in which some corner has slipped."""
    is_found, found = cv2.findChessboardCorners(frame, BOARD_CORNERS, cv2.CALIB_CB_FAST_CHECK)
    if not is_found:
        return None
    stop = cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_COUNT, 40, 0.001
    corners = cv2.cornerSubPix(frame, found, (7, 7), (-1, -1), stop)
    flat = np.ascontiguousarray(_BOARD[:, None, :2])
    misses = cv2.perspectiveTransform(flat, cv2.findHomography(flat, corners)[0]) - corners
    return corners if np.abs(misses).max() < _SLIPPED_PX else None


def _ours(frames: list[Array], flanges: list[Array]) -> Array:
    head = bare_flange()
    trail = extend_trail(None, np.zeros(1))
    learner = Learner(limits=head.limits, description=head)
    views = [View.of(frame, in_detail=True) for frame in frames]
    learner.learn_all([(view, trail, pose) for view, pose in zip(views, flanges, strict=True)])
    return learner.hand_eye().T_flange_camera


def _opencvs(corners: list[Array], flanges: Array) -> dict[str, Array]:
    """It learns the same terms of the lens, and is told the squares' true size."""
    flags = cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_ASPECT_RATIO
    boards = [_BOARD] * len(corners)
    *_, turns, shifts = cv2.calibrateCamera(boards, corners, SIZE, np.eye(3), None, flags=flags)
    poses = list(flanges[:, :3, :3]), list(flanges[:, :3, 3]), turns, shifts
    mounts = {}
    for name in _METHODS:
        turn, shift = cv2.calibrateHandEye(*poses, method=getattr(cv2, f"CALIB_HAND_EYE_{name}"))
        mounts[name.capitalize()] = rigid(turn, shift.ravel())
    return mounts
