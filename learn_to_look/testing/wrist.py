"""A made-up arm whose camera looks at prints on a table. It needs neither ROS nor OpenGL."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from learn_to_look import simulator
from learn_to_look.description.urdf import Urdf
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import rigid

URDF = Path(simulator.__file__).with_name("physics").joinpath("arm.urdf").read_text()
JOINTS = "waist", "shoulder", "elbow", "forearm_roll", "wrist_pitch", "wrist_roll"
FLANGE = "tool0"
CAMERA = "camera_optical_frame"
START = np.array([0.0, 0.1, 1.6, 0.0, 1.1, 0.0])
SIZE = (640, 480)
BOARD_CORNERS = (8, 5)
SQUARE_M = 0.015
BOARD_MIDDLE = np.array([0.53, 0, 0.14])

_SUPERSAMPLING = 2
_PRINTS = 16
_PRINT_PX = 128


class Wrist:
    """Its seed chooses the prints, the lens and the mount, which the URDF lacks.

    `zeros_rad` and `noise_rad` are by how much the joints stand off their set-points.
    """

    def __init__(
        self, seed: int = 0, zeros_rad: ArrayLike = 0, noise_rad: float = 0, board: bool = False
    ) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._urdf = Urdf(URDF)
        self._zeros_rad = zeros_rad
        self._noise_rad = noise_rad
        turn = Rotation.from_euler("zxy", [rng.uniform(-np.pi, np.pi), *rng.normal(0, 0.05, 2)])
        self.T_flange_camera = rigid(turn.as_matrix(), rng.uniform(-0.06, 0.06, 3))
        self.focal_px = rng.uniform(440, 560)
        self._matrix = np.diag([self.focal_px, self.focal_px, 1])
        self._matrix[:2, 2] = (np.array(SIZE) - 1) / 2 + rng.uniform(-8, 8, 2)
        photograph = cv2.imread(str(simulator.HOTEL_ROOM), cv2.IMREAD_GRAYSCALE)
        band = cv2.resize(photograph, (2048, 1024), interpolation=cv2.INTER_AREA)[256:768]
        # Each is a picture, the place of its first pixel, and its metres for a pixel.
        self._prints = [(np.vstack(np.hsplit(band, 2)), np.array([-0.2, 0.8, 0]), 0.0016)]
        for height_m in np.sort(rng.uniform(0.02, 0.14, _PRINTS)):
            row, column = rng.integers(np.subtract(band.shape, _PRINT_PX))
            place = np.append(rng.uniform((0.2, -0.3), (0.8, 0.4)), height_m)
            self._prints.append((band[row:, column:][:_PRINT_PX, :_PRINT_PX], place, 0.0008))
        if board:
            squares = _board()
            step_m = SQUARE_M / 40
            corner = BOARD_MIDDLE + step_m / 2 * np.array([-squares.shape[1], len(squares), 0])
            self._prints.append((squares, corner, step_m))
        self._fingers = band[100:200, 900:1060]

    def link_pose(self, link: str, posture: Array) -> Array:
        """Returns its T_base_link by the URDF."""
        pose = np.eye(4)
        angles = dict(zip(JOINTS, posture, strict=True))
        for joint in self._urdf.path(link):
            pose = pose @ joint.origin @ joint.motion(angles.get(joint.name, 0))
        return pose

    def camera_pose(self, posture: Array) -> Array:
        """Returns the true T_base_camera, but for the joints' noise."""
        return np.asarray(self.link_pose(FLANGE, posture + self._zeros_rad) @ self.T_flange_camera)

    def look(self, posture: Array) -> Array:
        """Returns a grey frame, with fingers at its lower edge."""
        pose = self.camera_pose(posture + self._rng.normal(0, self._noise_rad, len(JOINTS)))
        finer = np.diag([_SUPERSAMPLING, _SUPERSAMPLING, 1.0])
        finer[:2, 2] = (_SUPERSAMPLING - 1) / 2
        projection = finer @ self._matrix @ np.linalg.inv(pose)[:3]
        canvas = np.zeros(np.multiply(SIZE[::-1], _SUPERSAMPLING), np.uint8)
        for picture, place, step_m in self._prints:
            to_base = np.array([[step_m, 0, 0, 0], [0, -step_m, 0, 0], [*place, 1]]).T
            flags = cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT
            cv2.warpPerspective(picture, projection @ to_base, canvas.shape[::-1], canvas, *flags)
        frame = cv2.resize(canvas, SIZE, interpolation=cv2.INTER_AREA)
        frame[-100:, 240:400] = self._fingers
        return np.asarray(np.clip(frame + self._rng.normal(0, 2, frame.shape), 0, 255), np.uint8)

    def mount_error(self, T_flange_camera: Array) -> tuple[float, float]:
        """Returns degrees and millimetres."""
        error = np.linalg.solve(self.T_flange_camera, T_flange_camera)
        turn_rad = Rotation.from_matrix(error[:3, :3]).magnitude()
        return float(np.degrees(turn_rad)), 1e3 * float(np.linalg.norm(error[:3, 3]))


def _board() -> Array:
    """A checkerboard of 40 pixels a square, with a white rim."""
    columns, rows = np.add(BOARD_CORNERS, 1)
    squares = 25 + 205 * (np.indices((rows, columns)).sum(0) % 2).astype(np.uint8)
    return np.pad(np.kron(squares, np.ones((40, 40), np.uint8)), 30, constant_values=230)
