"""The image match to a fraction of a pixel: Gauss-Newton on small patches, coarse to fine.

This is Lucas and Kanade's method, the paper's reference 5. Each patch has a gain, an offset and a
slope of its own, so exposure and vignetting drop out, and a mover spoils only what it covers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import cv2
import numpy as np

from learn_to_look.estimation.view import TILE_PX, View
from learn_to_look.geometry.arrays import Array, transposed, unit
from learn_to_look.geometry.lens import BY_PARALLAX, Lens, rescale

Lenses: TypeAlias = tuple[Lens, Lens]  # of pictures a and b

# A patch's middle, edges and corners, in pixels of the picture:
PATCH_NODES_PX = np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1]), -1).reshape(9, 2) * TILE_PX / 2
_LEAST_CORRELATION = 0.75  # unrelated patches of a room seldom reach it
_LONGEST_STEP_PX = 1.5  # in pixels of a level, whose slopes say nothing of what lies further
_LEAST_SHARED = 0.02  # of the sharper axis's strength; along a weaker one, steps do not converge
_DAMPING = 0.01  # of the trace of a patch's Hessian: it keeps the patch from sliding along an edge
_COARSE_SIDE_PX = 10  # of a patch, at all levels but the finest
PIXELS_FOR_EACH_SAMPLE = 8  # smoothing leaves about one independent sample in this many pixels


@dataclass(frozen=True, eq=False)
class Matches:
    """Points found in an earlier picture a and a later picture b, in pixels of the frame.

    Each has a variance along two `axes` in b, the sharper first: an edge counts only across.
    """

    pixels_a: Array  # (n, 2)
    pixels_b: Array  # (n, 2)
    axes: Array  # (n, 2, 2), one in each row
    variances: Array  # (n, 2)

    def __len__(self) -> int:
        return len(self.pixels_a)

    def __getitem__(self, chosen: Array) -> Matches:
        return Matches(*(values[chosen] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Matches]) -> Matches:
        """Returns the matches of all parts, one after the other."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def linearise(self, lenses: Lenses, R_b_a: Array, parallax: Array) -> tuple[Array, Array]:
        """Returns the residuals along the axes, and Jacobians as in `Lens.reproject_jacobian`.

        There is one parallax for each match, by its inverse depth from b. The rotation may be
        one for each too.
        """
        source, lens = lenses
        from_a = 1 / np.linalg.norm(lens.rays(self.pixels_b) - parallax, axis=1)[:, None, None]
        predicted, jacobian = lens.reproject_jacobian(
            self.pixels_a[:, None], R_b_a, parallax[:, None] * from_a, source
        )
        jacobian = self.axes @ jacobian[:, 0]
        jacobian[..., BY_PARALLAX] *= from_a
        return np.einsum("nij,nj->ni", self.axes, predicted[:, 0] - self.pixels_b), jacobian


NO_MATCHES = Matches(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros((0, 2, 2)), np.zeros((0, 2)))


def track(
    a: View, b: View, pixels_b: Array, lenses: Lenses, R_b_a: Array, parallax: Array, coarsest: int
) -> tuple[Matches, Array, Array, float]:
    """Finds patches of b in a, near where a rotation and each one's parallax put them.

    Returns a match for each patch, whether it was found, its correlation, and the ratio of b's
    sharpness to a's in the direction where b is worst. It begins at the pyramid level `coarsest`.
    """
    lens_a, lens_b = lenses
    centres = rescale(pixels_b, b.scale)
    nodes_b = centres[:, None] + PATCH_NODES_PX
    back = -parallax @ R_b_a
    nodes_a = a.lens_at(lens_a, 0).reproject(nodes_b, R_b_a.T, back[:, None], b.lens_at(lens_b, 0))
    # The Jacobian of the warp, from the nodes left and right of the middle, and above and below.
    a_by_b = np.stack([nodes_a[:, 5] - nodes_a[:, 3], nodes_a[:, 7] - nodes_a[:, 1]], 1) / TILE_PX
    shift = np.zeros((len(centres), 1, 2))
    for level in range(coarsest, -1, -1):
        stencil = _stencil(level)
        template, slopes = stencil.describe(stencil.sample(b, nodes_b))
        # What the slopes share with the template would only change the patch's gain.
        jacobian = slopes - (slopes @ template[..., None]) * template[:, None]
        hessian = jacobian @ transposed(jacobian)
        solver = _damped_inverse(hessian) @ jacobian
        iterations = 2 if level > 0 else 1  # the finest level's second one is `_last_step`
        for _ in range(iterations):
            seen = stencil.normalise(stencil.sample(a, nodes_a + shift @ a_by_b))
            step = transposed(solver @ seen[..., None])
            shift -= step.clip(-_LONGEST_STEP_PX, _LONGEST_STEP_PX) * 2**level
    seen, seen_slopes = stencil.describe(stencil.sample(a, nodes_a + shift @ a_by_b))
    correlation = np.einsum("ns,ns->n", seen, template)
    axes, variances, step = _last_step(jacobian, hessian, seen, seen_slopes, correlation)
    shifted = rescale(centres + shift[:, 0] + step, 1 / b.scale)
    pixels_a = lens_a.reproject(shifted, R_b_a.T, back, lens_b)
    found = (correlation > _LEAST_CORRELATION) & (np.abs(step).max(1) < 1)
    found &= lens_a.contains(pixels_a, TILE_PX / 2 / a.scale)
    matches = Matches(pixels_a, pixels_b, axes, variances / b.scale**2)
    return matches, found, correlation, _sharpness(slopes, seen_slopes)


def _last_step(
    slopes: Array, hessian: Array, seen: Array, seen_slopes: Array, correlation: Array
) -> tuple[Array, Array, Array]:
    """Returns the principal axes, the variances along them and the remaining shift of each patch.

    Noise has slopes too, and would pass for knowledge along an edge. It is independent in the two
    pictures, so the product of one's slopes with the other's leaves only what both show.
    """
    shared = slopes @ transposed(seen_slopes)
    strength, columns = np.linalg.eigh((shared + transposed(shared)) / 2)
    strength = strength[:, ::-1].clip(1e-9)
    axes = transposed(columns)[:, ::-1]
    own = np.einsum("nij,njk,nik->ni", axes, hessian, axes) + 1e-9
    # Two patches of length one differ by a squared length of 2 (1 - correlation).
    noise = 2 * (1 - correlation).clip(1e-4) / seen.shape[1] * PIXELS_FOR_EACH_SAMPLE
    gradient = (axes @ (slopes @ seen[..., None]))[..., 0]
    along = -gradient / (np.maximum(strength, own / 2) + _DAMPING / 2 * own[:, :1])
    variances = noise[:, None] * own / strength**2
    variances[strength < _LEAST_SHARED * strength[:, :1]] = np.inf
    return axes.astype(float), variances.clip(0, 1e4), np.einsum("ni,nij->nj", along, axes)


def _damped_inverse(hessian: Array) -> Array:
    damping = _DAMPING * np.trace(hessian, axis1=1, axis2=2) + 1e-9
    return np.linalg.inv(hessian + damping[:, None, None] * np.eye(2, dtype=np.float32))


def _sharpness(slopes: Array, other_slopes: Array) -> float:
    """Returns the least ratio of two pictures' gradient energies, over all directions.

    Each patch has one vote, since a flat one, as in a lamp, has normalised slopes of any size.
    """
    tensors = np.array([slopes @ transposed(slopes), other_slopes @ transposed(other_slopes)])
    own, other = (tensors / (np.einsum("pnii->n", tensors) + 1e-9)[:, None, None]).sum(1)
    damping = (0.05 * np.trace(other) + 1e-9) * np.eye(2)
    return float(np.linalg.eigvals(np.linalg.solve(other + damping, own + damping)).real.min())


class _Stencil:
    """The sample points of a patch at one level, with a rim for the slopes."""

    def __init__(self, level: int) -> None:
        self.level = level
        self.side = (TILE_PX if level == 0 else _COARSE_SIDE_PX) + 2
        steps = np.arange(self.side) - (self.side - 1) / 2
        t = steps * 2**level / (TILE_PX / 2)
        # A wide lens bends a patch noticeably, so the warp is quadratic between nine exact nodes.
        quadratic = np.array([t * (t - 1) / 2, 1 - t * t, t * (t + 1) / 2])
        self.weights = np.kron(quadratic, quadratic).astype(np.float32)
        x, y = (grid.ravel() for grid in np.meshgrid(steps[1:-1], steps[1:-1]))
        self.plane = unit(np.array([np.ones_like(x), x, y], np.float32))

    def sample(self, view: View, nodes: Array) -> Array:
        """Returns the grey values (n, side, side) of patches that are warped by nine nodes each."""
        nodes = rescale(nodes, 0.5**self.level).astype(np.float32)
        x, y = (np.ascontiguousarray(nodes[..., axis]) @ self.weights for axis in (0, 1))
        image = view.levels[self.level]
        samples = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(samples.reshape(-1, self.side, self.side))

    def normalise(self, samples: Array) -> Array:
        """Returns the patches (n, s) without their rim, offset and slope, and of length one."""
        return unit(self._without_plane(samples[:, 1:-1, 1:-1]))

    def describe(self, samples: Array) -> tuple[Array, Array]:
        """Returns the normalised patches (n, s) and their slopes (n, 2, s)."""
        values = self._without_plane(samples[:, 1:-1, 1:-1])
        scale = 1 / np.sqrt(np.einsum("ns,ns->n", values, values) + 1e-6)[:, None]
        across = self._without_plane(samples[:, 1:-1, 2:] - samples[:, 1:-1, :-2])
        down = self._without_plane(samples[:, 2:, 1:-1] - samples[:, :-2, 1:-1])
        return values * scale, np.stack([across, down], 1) * (scale / 2)[..., None]

    def _without_plane(self, patches: Array) -> Array:
        """Returns each patch as a row, less the plane that fits it best."""
        values = patches.reshape(len(patches), -1)
        flat: Array = values - (values @ self.plane.T) @ self.plane
        return flat


_stencil = cache(_Stencil)
