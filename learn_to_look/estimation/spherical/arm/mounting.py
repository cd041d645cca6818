"""Finding the camera's mount with no guess: a small fit from each of a cube's 24 turns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.spherical.arm.pairs import ArmKeyframe, Pair, nearest_on_ray
from learn_to_look.geometry.arrays import Array, scattered, transposed, unit
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import exp, rigid

_MOST_PAIRS = 24
_MATCHES_OF_A_PAIR = 10
_NEAR_SHARE = 0.012  # of the width: the scale of the last fit, which allows for a hobby arm
# For each round: the scale of its robust cost over that, its steps, and the starts that go on.
_ROUNDS = (8, 5, 8), (3, 5, 3), (1, 8, 1)
_REACH = np.array([0.5, 0.5, 0.5, 0.1, 0.1, 0.1, 0.3])  # of a step: radians, metres, log focal
_NUDGE = 1e-5
_LEAST_COSINE = 0.05  # what is behind a camera lands far outside its picture
_CUBE = Rotation.create_group("O").as_matrix()


@dataclass(frozen=True, eq=False)
class Mounting:
    """`share` is that of the witnesses which it explains."""

    T_flange_camera: Array
    focal_px: float
    share: float


def find_mounting(
    pairs: Sequence[Pair], flanges: Mapping[ArmKeyframe, Array], lens: Lens
) -> Mounting:
    """Returns the best for pairs that hold. `flanges` has the pose of what carries the camera."""
    search = _Search(pairs, flanges, lens)
    mounts = rigid(_CUBE, np.zeros(3))
    log_focals = np.full(len(mounts), np.log(lens.focal_px))
    for widening, steps, kept in _ROUNDS:
        for _ in range(steps):
            mounts, log_focals = search.improved(mounts, log_focals, widening)
        costs = np.log1p((search.misses(mounts, log_focals) ** 2).sum(-1) / widening**2).sum(1)
        best = np.argsort(costs)[:kept]
        mounts = mounts[best]
        log_focals = log_focals[best]
    misses = np.linalg.norm(search.misses(mounts, log_focals)[0], axis=1)
    return Mounting(mounts[0], float(np.exp(log_focals[0])), float(np.mean(misses < 1)))


class _Search:
    """A sample of the witnesses. Its methods take a stack of mounts, each with a focal length."""

    def __init__(
        self, pairs: Sequence[Pair], flanges: Mapping[ArmKeyframe, Array], lens: Lens
    ) -> None:
        chosen = [pairs[index] for index in scattered(len(pairs))[:_MOST_PAIRS]]
        self._moves = np.array([np.linalg.solve(flanges[p.a], flanges[p.b]) for p in chosen])
        pixels = [
            pair.pixels(pair.witnesses[scattered(len(pair.witnesses))[:_MATCHES_OF_A_PAIR]])
            for pair in chosen
        ]
        self._pixels = np.swapaxes(pixels, 0, 1) - lens.middle  # (a or b, pair, match, 2)
        self._near_px = _NEAR_SHARE * max(lens.size)

    def misses(self, mounts: Array, log_focals: Array) -> Array:
        """In units of what counts as near."""
        focals = np.exp(log_focals)[:, None, None, None]
        rays_a, rays_b = (
            unit(np.insert(pixels / focals, 2, 1, axis=-1)) for pixels in self._pixels
        )
        T_a_b = np.linalg.inv(mounts)[:, None] @ self._moves @ mounts[:, None]
        nearest = unit(nearest_on_ray(rays_a, rays_b, T_a_b[:, :, None]))
        pixels = focals * nearest[..., :2] / nearest[..., 2:].clip(_LEAST_COSINE)
        return np.asarray(((pixels - self._pixels[0]) / self._near_px).reshape(len(mounts), -1, 2))

    def improved(self, mounts: Array, log_focals: Array, scale: float) -> tuple[Array, Array]:
        """After one damped Gauss-Newton step under Cauchy's weights."""
        misses = self.misses(mounts, log_focals)
        nudged = [self.misses(*_stepped(mounts, log_focals, nudge)) for nudge in _NUDGE * np.eye(7)]
        weights = 1 / np.sqrt(scale**2 + (misses**2).sum(-1, keepdims=True))
        jacobians = np.stack(weights * (nudged - misses) / _NUDGE, -1).reshape(len(mounts), -1, 7)
        hessians = transposed(jacobians) @ jacobians + np.diag(1 / _REACH**2)
        gradients = transposed(jacobians) @ (weights * misses).reshape(len(mounts), -1, 1)
        steps = -np.linalg.solve(hessians, gradients)[..., 0]
        steps /= np.abs(steps / _REACH).max(1, keepdims=True).clip(1)
        return _stepped(mounts, log_focals, steps)


def _stepped(mounts: Array, log_focals: Array, steps: Array) -> tuple[Array, Array]:
    return mounts @ rigid(exp(steps[..., :3]), steps[..., 3:6]), log_focals + steps[..., 6]
