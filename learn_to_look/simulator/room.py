"""A room with depth, painted by projecting a 360-degree photograph from its middle."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from learn_to_look.simulator._types import Array, Triple

HOTEL_ROOM = Path(__file__).parent / "scenes" / "hotel_room.jpg"  # the default photograph
MID_GREY = 115.0  # the level that auto-exposure aims at
_CLEARANCE_M = 0.25  # around the pan joint: further than any simulated lens swings
_ASPECT_TOLERANCE = 0.02  # a panorama that is a few pixels off 2:1 still serves


@dataclass(frozen=True)
class Panel:
    """An upright rectangle that faces the room's middle, for `Room.panels`. It adds parallax.

    Its centre is level with the room's middle, `distance_m` away and `azimuth_deg` left of x.
    """

    azimuth_deg: float = 0.0
    distance_m: float = 0.5
    width_m: float = 0.25
    height_m: float = 0.6

    def reach(self, origin: Array, rays: Array) -> Array:
        """Returns the metres from `origin` to the panel along unit rays (..., 3), or infinity.

        The origin and the rays are in the room's frame.
        """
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
    """A piece of furniture, for `Room.furniture`: an axis-aligned box in the room's frame."""

    low_m: Triple  # the corner with the least x, y and z
    high_m: Triple  # the opposite corner

    def reach(self, origin: Array, rays: Array) -> Array:
        """Returns the metres from `origin` to the box along unit rays (..., 3), or infinity.

        The origin and the rays are in the room's frame.
        """
        # The slab method: a ray is inside while it is between the two faces of every axis.
        enters = np.zeros_like(rays[..., 0])
        leaves = np.full_like(rays[..., 0], np.inf)
        for axis in range(3):
            slope = np.where(rays[..., axis] == 0, 1e-9, rays[..., axis])
            to_low = float(self.low_m[axis] - origin[axis]) / slope
            to_high = float(self.high_m[axis] - origin[axis]) / slope
            enters = np.maximum(enters, np.minimum(to_low, to_high))
            leaves = np.minimum(leaves, np.maximum(to_low, to_high))
        return np.where(enters < leaves, enters, np.inf)


# For `Room(furniture=FURNITURE)`. It stands on the floor of a room of the default size.
FURNITURE = (
    Box((1.1, -0.9, -1.3), (1.9, 0.2, -0.5)),  # a table
    Box((1.3, 0.9, -1.3), (1.7, 1.5, 0.6)),  # a wardrobe
    Box((-0.3, -1.9, -1.3), (0.9, -1.5, 0.4)),  # shelves
)


@dataclass(frozen=True)
class Room:
    """A box-shaped room, centred where the pan joint starts: x forward, y left, z up.

    Walls, panels and furniture are painted by projecting the photograph from the middle. Each
    surface keeps its paint from wherever it is seen, so parallax shows once the lens has moved.
    """

    photograph: Path = HOTEL_ROOM  # equirectangular: twice as wide as it is high
    heading_deg: float = 50.0  # how far left of the photograph's middle x points
    half_extents_m: Triple = (3.0, 2.5, 1.3)  # from the middle to the walls, floor and ceiling
    panels: tuple[Panel, ...] = ()
    furniture: tuple[Box, ...] = ()

    def is_free(self, position: Array) -> bool:
        """Returns whether a pan joint at that position is clear of the walls and the furniture.

        Only x and y count, and panels are no obstacle.
        """
        for box in self.furniture:
            to_box = np.abs(position - np.clip(position, box.low_m, box.high_m))
            if (to_box[:2] < _CLEARANCE_M).all():
                return False
        to_walls = self.half_extents_m - np.abs(position)
        return bool((to_walls[:2] > _CLEARANCE_M).all())

    def hit(self, origin: Array, rays: Array) -> Array:
        """Returns the points (..., 3) at which unit rays from `origin` first meet a surface."""
        return np.asarray(origin + rays * self.reach(origin, rays)[..., None])

    def reach(self, origin: Array, rays: Array) -> Array:
        """Returns the metres from `origin` to the first surface along unit rays (..., 3)."""
        gaps = np.array(self.half_extents_m, rays.dtype) - np.sign(rays) * origin
        walls = gaps / np.maximum(np.abs(rays), 1e-9)
        reach = np.minimum(np.minimum(walls[..., 0], walls[..., 1]), walls[..., 2])
        solids: list[Panel | Box] = [*self.panels, *self.furniture]
        for solid in solids:
            reach = np.minimum(reach, solid.reach(origin, rays))
        return np.asarray(reach)


def bearings(points: Array) -> tuple[Array, Array]:
    """Returns the azimuth (left positive) and elevation of points (..., 3), in radians."""
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    return np.arctan2(y, x), np.arctan2(z, np.sqrt(x * x + y * y))


@lru_cache(maxsize=2)
def load_texture(photograph: Path, width: int, contrast: float = 1.0) -> Array:
    """Returns the photograph at that width, so that bilinear sampling neither aliases nor facets.

    `contrast` scales it about mid-grey. The result is cached, so do not modify it.
    """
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
