"""A stereo depth camera whose images are aligned to the frames, with the faults of a real one."""

import cv2
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.lens import Lens

SCALE = 1.03  # what it reads for a metre
_NOISE_AT_1_M = 0.004  # one sigma in metres; it grows with the square of the depth
_NOISE_GRAIN_PX = 4  # the distance over which the noise is correlated
_EDGE_SHARE = 0.1  # it reads nothing around a step of more than this share of the depth
_STEP_PX = 2  # between the rays that are traced


class DepthCamera:
    """A depth camera with a scale error, noise, and holes at the edges of objects."""

    def __init__(self, lens: Lens, rng: np.random.Generator) -> None:
        self._size = lens.size
        self._rng = rng
        columns, rows = (np.arange((_STEP_PX - 1) / 2, side, _STEP_PX) for side in lens.size)
        self.rays = lens.ray_grid(columns, rows).astype(np.float32)

    def read(self, distances_m: Array) -> Array:
        """Returns a depth image, given the true distance along each of `rays`.

        Depths are metres along the optical axis, and 0 where there is no reading.
        """
        true_m = (distances_m * self.rays[..., 2]).astype(np.float32)
        steps_m = cv2.morphologyEx(true_m, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        grains = [side // _NOISE_GRAIN_PX for side in reversed(self._size)]
        noise = cv2.resize(self._rng.standard_normal(grains, np.float32), true_m.shape[::-1])
        read_m = SCALE * true_m + _NOISE_AT_1_M * true_m**2 * noise
        read_m[steps_m > _EDGE_SHARE * true_m] = 0
        return np.asarray(cv2.resize(read_m, self._size, interpolation=cv2.INTER_NEAREST))
