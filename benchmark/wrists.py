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
_CORNER_INDICES = np.mgrid[: BOARD_CORNERS[0], : BOARD_CORNERS[1], :1].T.reshape(-1, 3)
_BOARD = SQUARE_M * _CORNER_INDICES.astype(np.float32)  # its corners in its own frame
_METHODS = "TSAI", "PARK", "HORAUD", "ANDREFF", "DANIILIDIS"


def wrists(quick: bool) -> None:
    """Compares the error of the camera's mount with that of each of OpenCV's methods."""
    runs = [_errors(seed) for seed in range(2 if quick else 8)]
    rows = []
    for name in runs[0]:
        off_deg, off_mm = np.sqrt(np.mean(np.square([run[name] for run in runs]), axis=0))
        rows.append((name, f"{off_deg:.3f}", f"{off_mm:.2f}"))
    title = f"The RMS error of the mount, over {len(runs)} arms with {_PICTURES} pictures each"
    common.print_table(title, ["method", "degrees", "mm"], rows)


def _errors(seed: int) -> dict[str, tuple[float, float]]:
    """Returns each method's error in degrees and millimetres, on pictures of the whole board."""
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
        found = _corners(frame)
        if found is not None:
            corners.append(found)
            frames.append(frame)
            flanges.append(arm.link_pose(FLANGE, posture))
    mounts = {
        "learn_to_look": _our_mount(frames, flanges),
        **_opencv_mounts(corners, np.array(flanges)),
    }
    return {name: arm.mount_error(mount) for name, mount in mounts.items()}


def _corners(frame: Array) -> Array | None:
    """Returns the board's corners, or None if they are not found or one has slipped.

    A careful user would drop such a picture too.
    """
    is_found, found = cv2.findChessboardCorners(frame, BOARD_CORNERS, cv2.CALIB_CB_FAST_CHECK)
    if not is_found:
        return None
    stop = cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_COUNT, 40, 0.001
    corners = cv2.cornerSubPix(frame, found, (7, 7), (-1, -1), stop)
    flat = np.ascontiguousarray(_BOARD[:, None, :2])
    misses = cv2.perspectiveTransform(flat, cv2.findHomography(flat, corners)[0]) - corners
    return corners if np.abs(misses).max() < _SLIPPED_PX else None


def _our_mount(frames: list[Array], flanges: list[Array]) -> Array:
    head = bare_flange()
    trail = extend_trail(None, np.zeros(1))
    learner = Learner(limits=head.limits, description=head)
    views = [View.of(frame, in_detail=True) for frame in frames]
    learner.learn_all([(view, trail, pose) for view, pose in zip(views, flanges, strict=True)])
    return learner.hand_eye().T_flange_camera


def _opencv_mounts(corners: list[Array], flanges: Array) -> dict[str, Array]:
    """Returns the mount by each of OpenCV's hand-eye methods.

    OpenCV fits the same terms of the lens, and is given the squares' true size.
    """
    flags = cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_ASPECT_RATIO
    boards = [_BOARD] * len(corners)
    _, _, _, rvecs, tvecs = cv2.calibrateCamera(boards, corners, SIZE, np.eye(3), None, flags=flags)
    R_base_flanges = list(flanges[:, :3, :3])
    t_base_flanges = list(flanges[:, :3, 3])
    mounts = {}
    for name in _METHODS:
        method = getattr(cv2, f"CALIB_HAND_EYE_{name}")
        R_flange_camera, t_flange_camera = cv2.calibrateHandEye(
            R_base_flanges, t_base_flanges, rvecs, tvecs, method=method
        )
        mounts[name.capitalize()] = rigid(R_flange_camera, t_flange_camera.ravel())
    return mounts
