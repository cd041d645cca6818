"""The true lens, written apart from the learner's so that a shared mistake cannot hide."""

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec

_ANGLES = np.linspace(0, np.radians(125), 40001)  # from the axis, in steps far below a pixel
_WIDEST_PINHOLE_RAD = np.radians(80)


class Lens:
    """OpenCV's pinhole or its fisheye, with two radial terms. Rays are in the optical frame."""

    def __init__(self, spec: HeadSpec) -> None:
        angles = _ANGLES if spec.fisheye else _ANGLES[_ANGLES < _WIDEST_PINHOLE_RAD]
        radius = np.asarray if spec.fisheye else np.tan  # in focal lengths, before distortion
        self.size = spec.size
        self.focal_px = float(spec.size[0] / 2 / radius(np.radians(spec.hfov_deg) / 2))
        self.middle = (np.array(spec.size) - 1) / 2
        flip = np.array([-1.0 if spec.mirrored else 1.0, 1.0])
        self.centre = self.middle + flip * spec.centre_offset_px
        self._scale = flip * self.focal_px * (1, spec.pixel_aspect)

        # The distortion is tabulated as far as it can be inverted.
        k1, k2 = spec.distortion
        ideal = radius(angles)
        bent = ideal * (1 + k1 * ideal**2 + k2 * ideal**4)
        rising = np.logical_and.accumulate(np.diff(bent, prepend=-1) > 0)
        self._angles = angles[rising]
        self._bent = bent[rising]
        corner = (self.middle + np.abs(spec.centre_offset_px)) / self._scale
        if np.linalg.norm(corner) > self._bent[-1]:
            raise ValueError(
                f"distortion {spec.distortion} folds the corners of a view of "
                f"{spec.hfov_deg} degrees back into the picture"
            )

    def ray(self, pixel: ArrayLike) -> Array:
        """Unit rays (..., 3) through pixels (..., 2)."""
        plane = (np.asarray(pixel, float) - self.centre) / self._scale
        bent = np.maximum(np.linalg.norm(plane, axis=-1, keepdims=True), 1e-12)
        angle = np.interp(bent, self._bent, self._angles)
        return np.concatenate([plane * np.sin(angle) / bent, np.cos(angle)], axis=-1)

    def pixel(self, ray: Array) -> Array:
        """Pixels (..., 2) of rays (..., 3); NaN for those that the lens does not take in."""
        aside = np.maximum(np.linalg.norm(ray[..., :2], axis=-1, keepdims=True), 1e-12)
        bent = np.interp(np.arctan2(aside, ray[..., 2:]), self._angles, self._bent, right=np.nan)
        return np.asarray(self.centre + self._scale * ray[..., :2] * bent / aside)

    def sees(self, ray: Array) -> Array:
        """Whether each ray falls inside the picture."""
        inside = np.abs(self.pixel(ray) - self.middle) <= self.middle + 0.5
        return np.asarray(inside.all(axis=-1))

    def view_deg(self) -> Array:
        """The angles between opposite edges of the picture, through its middle."""
        to_edges = np.diag(self.middle + 0.5)
        cosines = (self.ray(self.middle + to_edges) * self.ray(self.middle - to_edges)).sum(-1)
        return np.asarray(np.degrees(np.arccos(cosines)))
