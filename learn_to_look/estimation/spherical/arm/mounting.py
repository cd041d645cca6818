"""Finding the camera's mount with no guess: a small fit from each of a cube's 24 turns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.spherical.arm.pairs import ArmKeyframe, Pair, nearest_on_ray
from learn_to_look.geometry.arrays import Array, low_discrepancy_order, transposed, unit
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import exp, rigid

_MOST_PAIRS = 24
_MATCHES_OF_A_PAIR = 10
_INLIER_SHARE = 0.012  # of the width: the inlier threshold, which allows for a hobby arm
# A step has seven entries: a turn in radians, a shift in metres, and the log focal length.
_LONGEST_STEP = np.array([0.5, 0.5, 0.5, 0.1, 0.1, 0.1, 0.3])
_DIFFERENCE_STEP = 1e-5
_LEAST_COSINE = 0.05  # what is behind a camera lands far outside its picture
_CUBE_ROTATIONS = Rotation.create_group("O").as_matrix()


class _Round(NamedTuple):
    scale: int  # of the robust cost, in units of the inlier threshold
    steps: int
    survivors: int  # how many starts go on to the next round


_ROUNDS = (
    _Round(scale=8, steps=5, survivors=8),
    _Round(scale=3, steps=5, survivors=3),
    _Round(scale=1, steps=8, survivors=1),
)


@dataclass(frozen=True, eq=False)
class Mounting:
    """A mount and a focal length, with the share of the witnesses that they explain."""

    T_flange_camera: Array
    focal_px: float
    share: float


def find_mounting(
    pairs: Sequence[Pair], flanges: Mapping[ArmKeyframe, Array], lens: Lens
) -> Mounting:
    """Returns the mount that best explains some pairs, all of which must hold.

    `flanges` has, for each keyframe, the pose of the link that carries the camera.
    """
    search = _Search(pairs, flanges, lens)
    mounts = rigid(_CUBE_ROTATIONS, np.zeros(3))
    log_focals = np.full(len(mounts), np.log(lens.focal_px))
    for scale, steps, survivors in _ROUNDS:
        for _ in range(steps):
            mounts, log_focals = search.improved(mounts, log_focals, scale)
        costs = np.log1p((search.misses(mounts, log_focals) ** 2).sum(-1) / scale**2).sum(1)
        best = np.argsort(costs)[:survivors]
        mounts = mounts[best]
        log_focals = log_focals[best]
    misses = np.linalg.norm(search.misses(mounts, log_focals)[0], axis=1)
    return Mounting(mounts[0], float(np.exp(log_focals[0])), float(np.mean(misses < 1)))


class _Search:
    """A sample of the witnesses. Its methods take a stack of mounts, each with a focal length."""

    def __init__(
        self, pairs: Sequence[Pair], flanges: Mapping[ArmKeyframe, Array], lens: Lens
    ) -> None:
        chosen = [pairs[index] for index in low_discrepancy_order(len(pairs))[:_MOST_PAIRS]]
        self._moves = np.array(
            [np.linalg.solve(flanges[pair.a], flanges[pair.b]) for pair in chosen]
        )
        pixels = []
        for pair in chosen:
            sample = low_discrepancy_order(len(pair.witnesses))[:_MATCHES_OF_A_PAIR]
            pixels.append(pair.pixels(pair.witnesses[sample]))
        self._pixels = np.swapaxes(pixels, 0, 1) - lens.middle  # (a or b, pair, match, 2)
        self._inlier_px = _INLIER_SHARE * max(lens.size)

    def misses(self, mounts: Array, log_focals: Array) -> Array:
        """Returns the residuals (mounts, matches, 2), in units of the inlier threshold."""
        focals = np.exp(log_focals)[:, None, None, None]
        rays_a, rays_b = (
            unit(np.insert(pixels / focals, 2, 1, axis=-1)) for pixels in self._pixels
        )
        T_a_b = np.linalg.inv(mounts)[:, None] @ self._moves @ mounts[:, None]
        nearest = unit(nearest_on_ray(rays_a, rays_b, T_a_b[:, :, None]))
        pixels = focals * nearest[..., :2] / nearest[..., 2:].clip(_LEAST_COSINE)
        residuals = (pixels - self._pixels[0]) / self._inlier_px
        return np.asarray(residuals.reshape(len(mounts), -1, 2))

    def improved(self, mounts: Array, log_focals: Array, scale: float) -> tuple[Array, Array]:
        """Returns the stack after one damped Gauss-Newton step under Cauchy's weights."""
        misses = self.misses(mounts, log_focals)
        nudges = _DIFFERENCE_STEP * np.eye(7)
        nudged = [self.misses(*_stepped(mounts, log_focals, nudge)) for nudge in nudges]
        weights = 1 / np.sqrt(scale**2 + (misses**2).sum(-1, keepdims=True))
        columns = weights * (nudged - misses) / _DIFFERENCE_STEP
        jacobians = np.stack(columns, -1).reshape(len(mounts), -1, 7)
        hessians = transposed(jacobians) @ jacobians + np.diag(1 / _LONGEST_STEP**2)
        gradients = transposed(jacobians) @ (weights * misses).reshape(len(mounts), -1, 1)
        steps = -np.linalg.solve(hessians, gradients)[..., 0]
        steps /= np.abs(steps / _LONGEST_STEP).max(1, keepdims=True).clip(1)
        return _stepped(mounts, log_focals, steps)


def _stepped(mounts: Array, log_focals: Array, steps: Array) -> tuple[Array, Array]:
    return mounts @ rigid(exp(steps[..., :3]), steps[..., 3:6]), log_focals + steps[..., 6]
