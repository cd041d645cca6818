"""The true lens, written apart from the learner's so that a shared mistake cannot hide."""

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec

_RADII = np.linspace(0, 6, 30001)  # in focal lengths: to 80 degrees, in steps below a pixel


class Lens:
    """OpenCV's pinhole with two radial terms. Rays are in the optical frame."""

    def __init__(self, spec: HeadSpec) -> None:
        self.size = spec.size
        self.focal_px = float(spec.size[0] / 2 / np.tan(np.radians(spec.hfov_deg) / 2))
        self.middle = (np.array(spec.size) - 1) / 2
        flip = np.array([-1.0 if spec.mirrored else 1.0, 1.0])
        self.centre = self.middle + flip * spec.centre_offset_px
        self._scale = flip * self.focal_px

        # The distortion is tabulated as far as it can be inverted.
        k1, k2 = spec.distortion
        bent = _RADII * (1 + k1 * _RADII**2 + k2 * _RADII**4)
        rising = np.logical_and.accumulate(np.diff(bent, prepend=-1) > 0)
        self._ideal, self._bent = _RADII[rising], bent[rising]
        corner_px = np.linalg.norm(self.middle + np.abs(spec.centre_offset_px))
        if corner_px / self.focal_px > self._bent[-1]:
            raise ValueError(
                f"distortion {spec.distortion} folds the corners of a view of "
                f"{spec.hfov_deg} degrees back into the picture"
            )

    def ray(self, pixel: ArrayLike) -> Array:
        """Unit rays (..., 3) through pixels (..., 2)."""
        plane = (np.asarray(pixel, float) - self.centre) / self._scale
        bent = np.maximum(np.linalg.norm(plane, axis=-1, keepdims=True), 1e-12)
        plane = plane * np.interp(bent, self._bent, self._ideal) / bent
        ray = np.concatenate([plane, np.ones_like(bent)], axis=-1)
        return np.asarray(ray / np.linalg.norm(ray, axis=-1, keepdims=True))

    def pixel(self, ray: Array) -> Array:
        """Pixels (..., 2) of rays (..., 3); NaN for those that the lens does not take in."""
        plane = ray[..., :2] / np.maximum(ray[..., 2:], 1e-12)
        ideal = np.maximum(np.linalg.norm(plane, axis=-1, keepdims=True), 1e-12)
        bent = np.interp(ideal, self._ideal, self._bent, right=np.nan)
        pixel = self.centre + self._scale * plane * bent / ideal
        return np.where(ray[..., 2:] > 0, pixel, np.nan)

    def sees(self, ray: Array) -> Array:
        """Whether each ray falls inside the picture."""
        inside = np.abs(self.pixel(ray) - self.middle) <= self.middle + 0.5
        return np.asarray(inside.all(axis=-1))

    def view_deg(self) -> Array:
        """The angles between opposite edges of the picture, through its middle."""
        to_edges = np.diag(self.middle + 0.5)
        cosines = (self.ray(self.middle + to_edges) * self.ray(self.middle - to_edges)).sum(-1)
        return np.asarray(np.degrees(np.arccos(cosines)))
