"""The true lens, written separately from the learner's so that a shared mistake cannot hide."""

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec

_ANGLES = np.linspace(0, np.radians(125), 40001)  # from the axis, in steps far below a pixel
_WIDEST_PINHOLE_RAD = np.radians(80)


class Lens:
    """OpenCV's pinhole or its fisheye, with two radial terms. Rays are in the optical frame."""

    def __init__(self, spec: HeadSpec) -> None:
        self.size = spec.size
        half_view_rad = np.radians(spec.hfov_deg) / 2
        self.focal_px = float(spec.size[0] / 2 / _ideal_radius(half_view_rad, spec.fisheye))
        self.middle = (np.array(spec.size) - 1) / 2  # of the picture
        flip = np.array([-1.0 if spec.mirrored else 1.0, 1.0])
        self.centre = self.middle + flip * spec.centre_offset_px  # the principal point
        self._scale = flip * self.focal_px * (1, spec.pixel_aspect)
        self._angles, self._distorted_radii = _distortion_table(spec)
        corner = (self.middle + np.abs(spec.centre_offset_px)) / self._scale
        if np.linalg.norm(corner) > self._distorted_radii[-1]:
            raise ValueError(
                f"distortion {spec.distortion} folds the corners of a view of "
                f"{spec.hfov_deg} degrees back into the picture"
            )

    def ray(self, pixel: ArrayLike) -> Array:
        """Returns the unit rays (..., 3) through pixels (..., 2)."""
        plane = (np.asarray(pixel, float) - self.centre) / self._scale
        radius = np.maximum(np.linalg.norm(plane, axis=-1, keepdims=True), 1e-12)
        angle = np.interp(radius, self._distorted_radii, self._angles)
        return np.concatenate([plane * np.sin(angle) / radius, np.cos(angle)], axis=-1)

    def ray_grid(self, columns: Array, rows: Array) -> Array:
        """Returns the unit rays (rows, columns, 3) through a grid of pixel coordinates."""
        return self.ray(np.stack(np.meshgrid(columns, rows), axis=-1))

    def pixel(self, ray: Array) -> Array:
        """Returns the pixels (..., 2) of rays (..., 3); NaN for rays outside the lens's range."""
        off_axis = np.maximum(np.linalg.norm(ray[..., :2], axis=-1, keepdims=True), 1e-12)
        angle = np.arctan2(off_axis, ray[..., 2:])
        radius = np.interp(angle, self._angles, self._distorted_radii, right=np.nan)
        return np.asarray(self.centre + self._scale * ray[..., :2] * radius / off_axis)

    def sees(self, ray: Array) -> Array:
        """Returns whether each ray falls inside the picture."""
        inside = np.abs(self.pixel(ray) - self.middle) <= self.middle + 0.5
        return np.asarray(inside.all(axis=-1))

    def view_deg(self) -> Array:
        """Returns the angles between opposite edges of the picture: across it, and down it."""
        to_edges = np.diag(self.middle + 0.5)
        cosines = (self.ray(self.middle + to_edges) * self.ray(self.middle - to_edges)).sum(-1)
        return np.asarray(np.degrees(np.arccos(cosines)))


def _ideal_radius(angle_rad: ArrayLike, fisheye: bool) -> Array:
    """Returns how many focal lengths from the principal point a ray falls, before distortion."""
    return np.asarray(angle_rad if fisheye else np.tan(angle_rad))


def _distortion_table(spec: HeadSpec) -> tuple[Array, Array]:
    """Returns angles from the axis and their distorted radii, as far as they can be inverted."""
    angles = _ANGLES if spec.fisheye else _ANGLES[_ANGLES < _WIDEST_PINHOLE_RAD]
    k1, k2 = spec.distortion
    ideal = _ideal_radius(angles, spec.fisheye)
    distorted = ideal * (1 + k1 * ideal**2 + k2 * ideal**4)
    rising = np.logical_and.accumulate(np.diff(distorted, prepend=-1) > 0)
    return angles[rising], distorted[rising]
