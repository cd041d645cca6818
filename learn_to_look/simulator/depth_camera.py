"""A stereo depth camera whose images are aligned to the frames, with the faults of a real one."""

import cv2
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.lens import Lens

SCALE = 1.03  # what it reads for a metre
_NOISE_AT_1_M = 0.004  # it grows with the square of the depth
_NOISE_GRAIN_PX = 4
_OUTLINE = 0.1  # a step in depth, as a share, around which it reads nothing
_STEP_PX = 2  # between the rays that are traced


class DepthCamera:
    def __init__(self, lens: Lens, rng: np.random.Generator) -> None:
        self._size = lens.size
        self._rng = rng
        nodes = [np.arange((_STEP_PX - 1) / 2, side, _STEP_PX) for side in lens.size]
        self.rays = lens.ray(np.stack(np.meshgrid(*nodes), -1)).astype(np.float32)

    def read(self, distances_m: Array) -> Array:
        """Returns metres along the axis, or 0, given the true distance along each of `rays`."""
        true_m = (distances_m * self.rays[..., 2]).astype(np.float32)
        steps_m = cv2.morphologyEx(true_m, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        grains = [side // _NOISE_GRAIN_PX for side in reversed(self._size)]
        noise = cv2.resize(self._rng.standard_normal(grains, np.float32), true_m.shape[::-1])
        read_m = SCALE * true_m + _NOISE_AT_1_M * true_m**2 * noise
        read_m[steps_m > _OUTLINE * true_m] = 0
        return np.asarray(cv2.resize(read_m, self._size, interpolation=cv2.INTER_NEAREST))
