"""Where a head's parameters alone predict one picture to appear in the next."""

from __future__ import annotations

import math

import cv2
import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import inverse_depths
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import rescale

_GRID_PX = 8  # of the picture: an overlay's warp is exact this far apart
_RIM = slice(_GRID_PX // 2, -_GRID_PX // 2)  # takes off what lies outside that grid
_LOCAL_PX = 25.0  # over which the two pictures are made equally bright
_UNSHARED_GREY = 240


class Move:
    """The move from a link's partner to the keyframe that holds the link.

    `room` is a belief that was fitted to both. It gives the depths, which no calibration can know.
    """

    def __init__(self, holder: Keyframe, link: Link, room: SphericalBelief) -> None:
        self._holder = holder
        self._link = link
        self._room = room

    @property
    def patches(self) -> int:
        return len(self._link.matches)

    def miss_px(self, head: SphericalBelief) -> float:
        """Returns a head's median reprojection error over the patches that both pictures show."""
        matches = self._link.matches
        misses = self._in_partner(matches.pixels_b, head) - matches.pixels_a
        return float(np.median(np.linalg.norm(misses, axis=1)))

    def overlay(self, head: SphericalBelief) -> Array:
        """Returns the later picture in red, and in cyan the earlier one where the head expects it.

        It is cut to what both really show, so every head's is of the same part.
        """
        later = self._holder.view.grey.astype(np.float32)
        warped, is_shared = self._warped(head)
        # Exposure and vignetting differ, and would tint it all over.
        own = cv2.GaussianBlur(later * is_shared, (0, 0), _LOCAL_PX)
        other = cv2.GaussianBlur(warped * is_shared, (0, 0), _LOCAL_PX)
        cyan = warped * (own + 1e-3) / (other + 1e-3)
        overlay = np.where(is_shared[..., None], cv2.merge([cyan, cyan, later]), _UNSHARED_GREY)
        x, y, width, height = cv2.boundingRect(self._warped(self._room)[1].astype(np.uint8))
        return np.asarray(cv2.convertScaleAbs(overlay[y : y + height, x : x + width]))

    def _warped(self, head: SphericalBelief) -> tuple[Array, Array]:
        """Returns the earlier picture warped onto the later one, and their overlap as a mask."""
        earlier = self._link.partner.view
        later = self._holder.view
        height, width = later.picture.shape[:2]
        columns = np.arange(math.ceil(width / _GRID_PX))
        rows = np.arange(math.ceil(height / _GRID_PX))
        grid = np.stack(np.meshgrid(columns, rows), -1)
        pixels = rescale(grid.reshape(-1, 2), _GRID_PX / later.scale)
        sources = rescale(self._in_partner(pixels, head), earlier.scale).reshape(grid.shape)
        warp = cv2.resize(sources.astype(np.float32), None, fx=_GRID_PX, fy=_GRID_PX)
        layers = cv2.merge([earlier.grey, np.full_like(earlier.grey, 255)])
        warped, shown = cv2.split(cv2.remap(layers, warp[:height, :width], None, cv2.INTER_LINEAR))
        is_shared = np.pad((shown == 255)[_RIM, _RIM], _GRID_PX // 2)
        return warped.astype(np.float32), is_shared

    def _in_partner(self, pixels: Array, head: SphericalBelief) -> Array:
        """Returns where a head expects pixels of the later frame to lie in the earlier one."""
        room = self._room
        holder = self._holder
        partner = self._link.partner
        rays = holder.lens(room).rays(pixels) @ holder.R_world_camera.T
        origin = holder.position * room.inverse_depth
        shares = inverse_depths(room.depths, room.depth_spread, origin, rays)[0]
        a = Keyframe.expected(head, partner.view, partner.trail)
        b = Keyframe.expected(head, holder.view, holder.trail)
        R_a_b, parallax = b.seen_from(a, room.inverse_depth)
        return a.lens(head).reproject(pixels, R_a_b, shares[:, None] * parallax, b.lens(head))
