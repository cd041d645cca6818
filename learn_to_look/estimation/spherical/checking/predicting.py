"""Where a head's parameters alone, with no look at a picture, expect the one before to appear."""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import inverse_depths
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import rescale

_GRID_PX = 8  # of the picture: an overlay's warp is exact this far apart


class Move:
    """From a link's partner to the keyframe that holds it. `room` has fitted both.

    No calibration can know how far off things are, so the room says that.
    """

    def __init__(self, holder: Keyframe, link: Link, room: SphericalBelief) -> None:
        self._holder, self._link, self._room = holder, link, room

    def miss_px(self, head: SphericalBelief) -> float:
        """The median over the patches that both pictures show."""
        matches = self._link.matches
        misses = self._in_partner(matches.pixels_b, head) - matches.pixels_a
        return float(np.median(np.linalg.norm(misses, axis=1)))

    def overlay(self, head: SphericalBelief) -> Array:
        """The later picture in red, and in cyan the earlier one where the head expects it."""
        earlier, later = self._link.partner.view, self._holder.view
        height, width = later.grey.shape
        cells = -(-np.array([width, height]) // _GRID_PX)
        grid = np.stack(np.meshgrid(*map(np.arange, cells)), -1)
        pixels = rescale(grid.reshape(-1, 2), _GRID_PX / later.scale)
        sources = rescale(self._in_partner(pixels, head), earlier.scale).reshape(grid.shape)
        warp = cv2.resize(sources.astype(np.float32), None, fx=_GRID_PX, fy=_GRID_PX)
        layers = cv2.merge([earlier.grey, np.full_like(earlier.grey, 255)])
        warped, shown = cv2.split(cv2.remap(layers, warp[:height, :width], None, cv2.INTER_LINEAR))
        is_shared = shown == 255
        if not is_shared.any():
            return np.asarray(cv2.merge([later.grey] * 3))
        exposure = later.grey[is_shared].mean() / max(warped[is_shared].mean(), 1)
        cyan = np.where(is_shared, cv2.convertScaleAbs(warped, alpha=exposure), later.grey)
        overlay = cv2.merge([cyan, cyan, later.grey])
        return np.asarray(np.where(is_shared[..., None], overlay, overlay // 3 + 160))

    def _in_partner(self, pixels: Array, head: SphericalBelief) -> Array:
        room, holder, partner = self._room, self._holder, self._link.partner
        rays = holder.lens(room).rays(pixels) @ holder.R_world_camera.T
        origin = holder.position * room.inverse_depth
        shares = inverse_depths(room.depths, room.depth_spread, origin, rays)[0]
        a, b = (Keyframe.expected(head, each.view, each.trail) for each in (partner, holder))
        R_a_b, parallax = b.seen_from(a, room.inverse_depth)
        return a.lens(head).reproject(pixels, R_a_b, shares[:, None] * parallax, b.lens(head))
