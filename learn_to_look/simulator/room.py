"""A room with depth, painted by projecting a 360-degree photograph from its middle."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from learn_to_look.simulator._types import Array, Triple

HOTEL_ROOM = Path(__file__).parent / "scenes" / "hotel_room.jpg"
MID_GREY = 115.0  # the level that auto-exposure aims at
_CLEARANCE_M = 0.25  # around the pan joint: further than any simulated lens swings
_ASPECT_TOLERANCE = 0.02  # a panorama that is a few pixels off 2:1 still serves


@dataclass(frozen=True)
class Panel:
    """A near thing: an upright rectangle that faces the pivot, centred at its height."""

    azimuth_deg: float = 0.0
    distance_m: float = 0.5
    width_m: float = 0.25
    height_m: float = 0.6

    def reach(self, origin: Array, rays: Array) -> Array:
        """Metres along each ray to the panel; infinite for those that pass it."""
        sine = np.sin(np.radians(self.azimuth_deg))
        cosine = np.cos(np.radians(self.azimuth_deg))
        R_room_panel = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]], rays.dtype)
        origin = origin @ R_room_panel
        rays = rays @ R_room_panel
        reach = (self.distance_m - origin[0]) / np.maximum(rays[..., 0], 1e-9)
        across = np.abs(origin[1] + reach * rays[..., 1]) < self.width_m / 2
        along = np.abs(origin[2] + reach * rays[..., 2]) < self.height_m / 2
        return np.where(across & along & (reach > 0), reach, np.inf)


@dataclass(frozen=True)
class Box:
    """A piece of furniture, between two corners."""

    low_m: Triple
    high_m: Triple

    def reach(self, origin: Array, rays: Array) -> Array:
        """Metres along each ray to the box; infinite for those that pass it."""
        enters = np.zeros_like(rays[..., 0])
        leaves = np.full_like(rays[..., 0], np.inf)
        for axis in range(3):
            pace = np.where(rays[..., axis] == 0, 1e-9, rays[..., axis])
            low, high = (
                float(end[axis] - origin[axis]) / pace for end in (self.low_m, self.high_m)
            )
            enters = np.maximum(enters, np.minimum(low, high))
            leaves = np.minimum(leaves, np.maximum(low, high))
        return np.where(enters < leaves, enters, np.inf)


FURNITURE = (
    Box((1.1, -0.9, -1.3), (1.9, 0.2, -0.5)),  # a table
    Box((1.3, 0.9, -1.3), (1.7, 1.5, 0.6)),  # a wardrobe
    Box((-0.3, -1.9, -1.3), (0.9, -1.5, 0.4)),  # shelves
)


@dataclass(frozen=True)
class Room:
    """A box around where the pan joint starts: x forward, y left, z up.

    Each surface keeps its paint from wherever it is seen, so depth shows once the lens has moved.
    """

    photograph: Path = HOTEL_ROOM  # equirectangular
    heading_deg: float = 50.0  # how far left of the photograph's middle x points
    half_extents_m: Triple = (3.0, 2.5, 1.3)
    panels: tuple[Panel, ...] = ()
    furniture: tuple[Box, ...] = ()

    def is_free(self, position: Array) -> bool:
        """Whether a head has room there."""
        taken = (
            (np.abs(position - np.clip(position, box.low_m, box.high_m))[:2] < _CLEARANCE_M).all()
            for box in self.furniture
        )
        to_walls = self.half_extents_m - np.abs(position)
        return bool((to_walls[:2] > _CLEARANCE_M).all()) and not any(taken)

    def hit(self, origin: Array, rays: Array) -> Array:
        """The points (..., 3) at which unit rays from `origin` first meet something."""
        return np.asarray(origin + rays * self.reach(origin, rays)[..., None])

    def reach(self, origin: Array, rays: Array) -> Array:
        """Metres along each ray to that point."""
        gaps = np.array(self.half_extents_m, rays.dtype) - np.sign(rays) * origin
        walls = gaps / np.maximum(np.abs(rays), 1e-9)
        reach = np.minimum(np.minimum(walls[..., 0], walls[..., 1]), walls[..., 2])
        things: list[Panel | Box] = [*self.panels, *self.furniture]
        for thing in things:
            reach = np.minimum(reach, thing.reach(origin, rays))
        return np.asarray(reach)


def bearings(points: Array) -> tuple[Array, Array]:
    """The azimuth (left positive) and elevation of points, in radians."""
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    return np.arctan2(y, x), np.arctan2(z, np.sqrt(x * x + y * y))


@lru_cache(maxsize=2)
def load_texture(photograph: Path, width: int, contrast: float = 1.0) -> Array:
    """The photograph, resampled so that plain bilinear look-ups neither alias nor show facets."""
    picture = cv2.imread(str(photograph)) if Path(photograph).is_file() else None
    if picture is None:
        raise ValueError(f"{photograph} is missing or is not a picture")
    rows, columns = picture.shape[:2]
    if abs(columns / rows - 2) > _ASPECT_TOLERANCE:
        raise ValueError(
            f"{photograph} is {columns}x{rows}, but an equirectangular photograph is twice as "
            "wide as it is high"
        )
    method = cv2.INTER_AREA if width < columns else cv2.INTER_LANCZOS4
    picture = cv2.resize(picture, (width, width // 2), interpolation=method)
    return np.asarray(cv2.addWeighted(picture, contrast, picture, 0, MID_GREY * (1 - contrast)))
