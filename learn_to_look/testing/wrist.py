"""A made-up arm whose camera looks at prints on a table. It needs neither ROS nor OpenGL."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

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
_SQUARE_PX = 40
_NOISE_GREY = 2  # one sigma


class _Print(NamedTuple):
    """A picture that lies flat. Its columns run along the base's x, and its rows along -y."""

    picture: Array
    corner_m: Array  # where its first pixel is, in the base frame
    m_per_px: float


class Wrist:
    """An arm with a camera on its flange, which the URDF lacks.

    `seed` chooses the prints, the lens and the mount. The joints stand off their set-points by
    `zeros_rad`, plus noise of `noise_rad` in each frame. `board` adds a checkerboard.
    """

    def __init__(
        self, seed: int = 0, zeros_rad: ArrayLike = 0, noise_rad: float = 0, board: bool = False
    ) -> None:
        rng = np.random.default_rng(seed)
        self._rng = rng
        self._urdf = Urdf(URDF)
        self._zeros_rad = zeros_rad
        self._noise_rad = noise_rad
        turn = Rotation.from_euler("zxy", [rng.uniform(-np.pi, np.pi), *rng.normal(0, 0.05, 2)])
        self.T_flange_camera = rigid(turn.as_matrix(), rng.uniform(-0.06, 0.06, 3))
        self.focal_px = rng.uniform(440, 560)
        self._camera_matrix = np.diag([self.focal_px, self.focal_px, 1])
        self._camera_matrix[:2, 2] = (np.array(SIZE) - 1) / 2 + rng.uniform(-8, 8, 2)
        photograph = cv2.imread(str(simulator.HOTEL_ROOM), cv2.IMREAD_GRAYSCALE)
        band = cv2.resize(photograph, (2048, 1024), interpolation=cv2.INTER_AREA)[256:768]
        self._prints = _table_prints(band, rng)
        if board:
            self._prints.append(_board())
        self._fingers = band[100:200, 900:1060]

    def link_pose(self, link: str, posture: Array) -> Array:
        """Returns a link's T_base_link by the URDF."""
        pose = np.eye(4)
        angles = dict(zip(JOINTS, posture, strict=True))
        for joint in self._urdf.path(link):
            pose = pose @ joint.origin @ joint.motion(angles.get(joint.name, 0))
        return pose

    def camera_pose(self, posture: Array) -> Array:
        """Returns the true T_base_camera, without the joints' noise."""
        return np.asarray(self.link_pose(FLANGE, posture + self._zeros_rad) @ self.T_flange_camera)

    def look(self, posture: Array) -> Array:
        """Returns the grey frame at a posture, with fingers at its lower edge."""
        pose = self.camera_pose(posture + self._rng.normal(0, self._noise_rad, len(JOINTS)))
        frame = self._render(pose)
        frame[-100:, 240:400] = self._fingers
        noisy = frame + self._rng.normal(0, _NOISE_GREY, frame.shape)
        return np.asarray(np.clip(noisy, 0, 255), np.uint8)

    def mount_error(self, T_flange_camera: Array) -> tuple[float, float]:
        """Returns the error of an estimate of the mount, in degrees and millimetres."""
        error = np.linalg.solve(self.T_flange_camera, T_flange_camera)
        turn_rad = Rotation.from_matrix(error[:3, :3]).magnitude()
        return float(np.degrees(turn_rad)), 1e3 * float(np.linalg.norm(error[:3, 3]))

    def _render(self, T_base_camera: Array) -> Array:
        """Draws the prints in order, each by its homography, on a supersampled canvas."""
        to_canvas = np.diag([_SUPERSAMPLING, _SUPERSAMPLING, 1.0])
        to_canvas[:2, 2] = (_SUPERSAMPLING - 1) / 2
        projection = to_canvas @ self._camera_matrix @ np.linalg.inv(T_base_camera)[:3]
        canvas = np.zeros(np.multiply(SIZE[::-1], _SUPERSAMPLING), np.uint8)
        for picture, corner_m, m_per_px in self._prints:
            to_base = np.array([[m_per_px, 0, 0, 0], [0, -m_per_px, 0, 0], [*corner_m, 1]]).T
            cv2.warpPerspective(
                picture,
                projection @ to_base,
                canvas.shape[::-1],
                dst=canvas,
                flags=cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_TRANSPARENT,
            )
        return np.asarray(cv2.resize(canvas, SIZE, interpolation=cv2.INTER_AREA))


def _table_prints(band: Array, rng: np.random.Generator) -> list[_Print]:
    """Returns the table's top and small prints above it, lowest first, all cut from one picture."""
    table = np.vstack(np.hsplit(band, 2))
    prints = [_Print(table, np.array([-0.2, 0.8, 0]), m_per_px=0.0016)]
    for height_m in np.sort(rng.uniform(0.02, 0.14, _PRINTS)):
        row, column = rng.integers(np.subtract(band.shape, _PRINT_PX))
        picture = band[row : row + _PRINT_PX, column : column + _PRINT_PX]
        corner_m = np.append(rng.uniform((0.2, -0.3), (0.8, 0.4)), height_m)
        prints.append(_Print(picture, corner_m, m_per_px=0.0008))
    return prints


def _board() -> _Print:
    """Returns a checkerboard with a white rim, centred at BOARD_MIDDLE."""
    black = 25
    white = 230
    columns, rows = np.add(BOARD_CORNERS, 1)
    is_white = np.indices((rows, columns)).sum(0) % 2 == 1
    squares = np.where(is_white, white, black).astype(np.uint8)
    picture = np.pad(squares.repeat(_SQUARE_PX, 0).repeat(_SQUARE_PX, 1), 30, constant_values=white)
    m_per_px = SQUARE_M / _SQUARE_PX
    height_px, width_px = picture.shape
    corner_m = BOARD_MIDDLE + m_per_px / 2 * np.array([-width_px, height_px, 0])
    return _Print(picture, corner_m, m_per_px)
