"""Lenses: between pixels and rays in the camera's optical frame.

Axes are x right, y down, z forward; pixel (0, 0) is the centre of the top left pixel. Both kinds of
lens map a ray to an ideal plane, and then distort that plane by OpenCV's terms.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from learn_to_look.geometry.arrays import Array, transposed, unit
from learn_to_look.geometry.rotations import hat

LENS_NAMES = ("log_focal_px", "centre_x_px", "centre_y_px", "k1", "k2", "log_aspect", "p1", "p2")
FOCAL = 0
CENTRE = slice(1, 3)
RADIAL = slice(3, 5)
ASPECT = 5
TANGENTIAL = slice(6, 8)
# The columns of `Lens.reproject_jacobian`:
BY_LENS, BY_TURN, BY_PARALLAX, BY_SOURCE = slice(0, 8), slice(8, 11), slice(11, 14), slice(14, 22)

_RADII = np.linspace(0.0, 4.0, 401)  # on the ideal plane, for inverting the distortion
_LEAST_SLOPE = 0.1  # of the distortion: any flatter, and it is about to fold the picture back
_PAST_THE_CORNERS = 0.6  # of the diagonal
_LEAST_TANGENTIAL = 1e-5  # it moves no pixel of VGA by a hundredth, and is not worth the time
_LEAST_DEPTH = 1e-3  # of a unit ray: what is behind a pinhole lands far outside its picture


@dataclass(frozen=True, eq=False)
class Lens(ABC):
    """A lens with parameters in the order of `LENS_NAMES`, for pictures of (width, height).

    `rays` start at the lens. `directions` are seen from the head's pivot, and end on a sphere at
    the room's typical distance, so that a turning head only rotates them. The lens sits at
    `offset` from the pivot, in units of that distance.
    """

    ros_model: ClassVar[str]

    parameters: Array
    size: tuple[int, int]
    offset: Array = field(default_factory=lambda: np.zeros(3))

    @cached_property
    def focal_px(self) -> float:
        """Across the picture."""
        return float(np.exp(self.parameters[FOCAL]))

    @cached_property
    def focals_px(self) -> tuple[float, float]:
        return self.focal_px, self.focal_px * float(np.exp(self.parameters[ASPECT]))

    @property
    def middle(self) -> Array:
        """The pixel that a look brings its target to."""
        return np.asarray((np.array(self.size) - 1) / 2)

    @cached_property
    def gaze(self) -> Array:
        """The ray of the middle pixel."""
        return self.rays(self.middle)

    @cached_property
    def view_rad(self) -> Array:
        """The field of view across and down, through the middle."""
        half = np.diag(self.size) / 2
        edges = self.rays(self.middle + np.array([half, -half]))
        angles: Array = np.arccos((edges @ self.gaze).clip(-1, 1)).sum(0)
        return angles

    @cached_property
    def reach_rad(self) -> float:
        """The angle from the optical axis to the farthest corner's direction."""
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.size - 0.5
        return float(np.arccos(self.directions(corners)[:, 2].min()))

    def scaled(self, scale: float, size: tuple[int, int]) -> Lens:
        """The same lens for the picture resized by `scale`, which gave it `size`."""
        parameters = self.parameters.copy()
        parameters[FOCAL] += np.log(scale)
        parameters[CENTRE] = rescale(parameters[CENTRE], scale)
        return replace(self, parameters=parameters, size=size)

    def contains(self, pixels: Array, margin_px: float = 0.0) -> Array:
        x, y = pixels[..., 0], pixels[..., 1]
        low = margin_px - 0.5
        width, height = self.size
        inside: Array = (x >= low) & (y >= low) & (x <= width - 1 - low) & (y <= height - 1 - low)
        return inside

    def project(self, points: Array) -> Array:
        """Where points of the optical frame appear."""
        x, y = self._ideal(points)
        gain = self._gain(x * x + y * y)
        shift_x, shift_y = self._tangential(x, y)
        focal_x, focal_y = self.focals_px
        centre_x, centre_y = self.parameters[CENTRE].tolist()
        across = (x * gain + shift_x) * focal_x
        down = (y * gain + shift_y) * focal_y
        return np.stack([across + centre_x, down + centre_y], -1)

    def rays(self, pixels: Array) -> Array:
        """The unit rays that pixels show."""
        plane = (pixels - self.parameters[CENTRE]) / self.focals_px
        x, y = plane[..., 0], plane[..., 1]
        gain = self._gain_at_distorted(x, y)
        if self._is_decentred:
            shift_x, shift_y = self._tangential(x / gain, y / gain)  # small, so one round will do
            x, y = x - shift_x, y - shift_y
            gain = self._gain_at_distorted(x, y)
        return self._lift(x / gain, y / gain)

    def pixels(self, directions: Array) -> Array:
        return self.project(directions - self.offset.astype(directions.dtype))

    def directions(self, pixels: Array) -> Array:
        rays = self.rays(pixels)
        along = rays @ self.offset
        reach = np.sqrt(1 - self.offset @ self.offset + along * along) - along
        directions: Array = self.offset + rays * reach[..., None]
        return directions

    def reproject(
        self, pixels_a: Array, R_b_a: Array, parallax: Array, source: Lens | None = None
    ) -> Array:
        """Where pixels (..., n, 2) of picture a appear in b.

        `parallax` is a's position in b, times the inverse depth.
        `source` is the lens of a, if that is another.
        """
        return self.project((source or self).rays(pixels_a) @ transposed(R_b_a) + parallax)

    def reproject_jacobian(
        self,
        pixels_a: Array,
        R_b_a: Array,
        parallax: Array | float = 0.0,
        source: Lens | None = None,
    ) -> tuple[Array, Array]:
        """`reproject`, and its derivative by the parameters, by Exp(w) R_b_a and by the parallax.

        A lens acts twice: in a, a change of it turns the ray so that the pixel stays. `BY_LENS` is
        for a change of both, and `BY_SOURCE` is a's part of that.
        """
        in_a, by_source = (source or self).rays_jacobian(pixels_a)
        turned = in_a @ transposed(R_b_a)
        by_lens, by_point = self.jacobians(turned + parallax)
        by_source = by_point @ R_b_a[..., None, :, :] @ by_source
        columns = by_lens + by_source, -by_point @ hat(turned), by_point, by_source
        return self.project(turned + parallax), np.concatenate(columns, -1)

    def rays_jacobian(self, pixels: Array) -> tuple[Array, Array]:
        """`rays`, and how each turns (..., 3, 8) with the parameters so that its pixel stays."""
        rays = self.rays(pixels)
        by_lens, by_point = self.jacobians(rays)
        gram = by_point @ transposed(by_point)
        adjugate = gram[..., ::-1, ::-1] * np.array([[1, -1], [-1, 1]])
        determinant = gram[..., 0, 0] * gram[..., 1, 1] - gram[..., 0, 1] ** 2
        return rays, transposed(by_point) @ (adjugate / -determinant[..., None, None]) @ by_lens

    def jacobians(self, points: Array) -> tuple[Array, Array]:
        """d pixel / d parameters (..., 2, 8), and d pixel / d point (..., 2, 3)."""
        x, y = self._ideal(points)
        k1, k2 = self.parameters[RADIAL]
        p1, p2 = self.parameters[TANGENTIAL]
        radius2 = x * x + y * y
        xy = x * y
        held = np.minimum(radius2, self._largest_radius2)
        gain = self._gain(radius2)
        slope = 2 * (k1 + 2 * k2 * held) * (radius2 == held)
        rows = np.zeros((2, 10, *x.shape))
        by_lens = rows[:, :8]
        by_plane = rows[:, 8:]
        by_lens[0, TANGENTIAL] = 2 * xy, radius2 + 2 * x * x
        by_lens[1, TANGENTIAL] = radius2 + 2 * y * y, 2 * xy
        crossed = slope * xy + 2 * (p1 * x + p2 * y)
        by_plane[0] = gain + slope * x * x + 2 * p1 * y + 6 * p2 * x, crossed
        by_plane[1] = crossed, gain + slope * y * y + 6 * p1 * y + 2 * p2 * x
        for axis, (coordinate, shift) in enumerate(
            zip((x, y), self._tangential(x, y), strict=True)
        ):
            by_lens[axis, FOCAL] = coordinate * gain + shift
            by_lens[axis, RADIAL] = coordinate * held, coordinate * held * held
            rows[axis] *= self.focals_px[axis]
            by_lens[axis, CENTRE][axis] = 1
        by_lens[1, ASPECT] = by_lens[1, FOCAL]
        rows = np.ascontiguousarray(np.moveaxis(rows, (0, 1), (-2, -1)))
        return rows[..., :8], rows[..., 8:] @ self._ideal_jacobian(points, x, y)

    @abstractmethod
    def _ideal(self, points: Array) -> tuple[Array, Array]:
        """x and y on the ideal plane."""

    @abstractmethod
    def _ideal_jacobian(self, points: Array, x: Array, y: Array) -> Array:
        """d (x, y) / d point."""

    @abstractmethod
    def _lift(self, x: Array, y: Array) -> Array:
        """The unit ray of a place on the ideal plane."""

    def _gain(self, radius2: Array) -> Array:
        k1, k2 = self.parameters[RADIAL].tolist()
        held = np.minimum(radius2, self._largest_radius2)
        gain: Array = 1 + held * (k1 + k2 * held)
        return gain

    def _gain_at_distorted(self, x: Array, y: Array) -> Array:
        return self._gain(np.interp(np.sqrt(x * x + y * y), self._distorted_radii, _RADII) ** 2)

    @cached_property
    def _is_decentred(self) -> bool:
        return bool(np.abs(self.parameters[TANGENTIAL]).max() > _LEAST_TANGENTIAL)

    def _tangential(self, x: Array, y: Array) -> tuple[Array | float, Array | float]:
        if not self._is_decentred:
            return 0.0, 0.0
        p1, p2 = self.parameters[TANGENTIAL].tolist()
        radius2 = x * x + y * y
        inside = radius2 < self._largest_radius2
        both = 2 * (p1 * y + p2 * x)
        return (p2 * radius2 + x * both) * inside, (p1 * radius2 + y * both) * inside

    @cached_property
    def _distorted_radii(self) -> Array:
        radii: Array = _RADII * self._gain(_RADII**2)
        return radii

    @cached_property
    def _largest_radius2(self) -> float:
        """Where the distortion stops growing: past the corners, or before it folds back."""
        k1, k2 = self.parameters[RADIAL]
        radius2 = _RADII**2
        distorted = _RADII * (1 + radius2 * (k1 + k2 * radius2))
        slope = 1 + radius2 * (3 * k1 + 5 * k2 * radius2)
        diagonal = np.hypot(*np.divide(self.size, self.focals_px))
        beyond = (slope < _LEAST_SLOPE) | (distorted > _PAST_THE_CORNERS * diagonal)
        beyond[-1] = True
        return float(radius2[beyond.argmax()])


class PlumbBob(Lens):
    """A pinhole: the radius on the ideal plane is the tangent of the angle from the axis."""

    ros_model = "plumb_bob"

    def _ideal(self, points: Array) -> tuple[Array, Array]:
        z = points[..., 2]
        inverse_z = 1 / np.maximum(z, _LEAST_DEPTH)
        return np.where(z > _LEAST_DEPTH, points[..., 0], 1) * inverse_z, points[..., 1] * inverse_z

    def _ideal_jacobian(self, points: Array, x: Array, y: Array) -> Array:
        jacobian = np.zeros((*x.shape, 2, 3))
        jacobian[..., 0, 0] = jacobian[..., 1, 1] = 1
        jacobian[..., 0, 2] = -x
        jacobian[..., 1, 2] = -y
        return np.asarray(jacobian / np.maximum(points[..., 2, None, None], _LEAST_DEPTH))

    def _lift(self, x: Array, y: Array) -> Array:
        return unit(np.stack([x, y, np.ones_like(x)], -1))


class Equidistant(Lens):
    """A fisheye: the radius on the ideal plane is the angle from the axis."""

    ros_model = "equidistant"

    def _ideal(self, points: Array) -> tuple[Array, Array]:
        x, y, z = points[..., 0], points[..., 1], points[..., 2]
        radius = np.sqrt(x * x + y * y + 1e-12)
        scale = np.arctan2(radius, z) / radius
        return x * scale, y * scale

    def _ideal_jacobian(self, points: Array, x: Array, y: Array) -> Array:
        length2 = (points * points).sum(-1)[..., None, None]
        angle = np.sqrt(x * x + y * y + 1e-12)[..., None, None]
        outwards = np.stack([x, y], -1)[..., None] / angle
        around = angle / np.sin(angle)  # the stretch of circles about the axis
        in_plane = around * np.eye(2) + (np.cos(angle) - around) * outwards * transposed(outwards)
        return np.asarray(np.concatenate([in_plane, -np.sin(angle) * outwards], -1) / length2**0.5)

    def _lift(self, x: Array, y: Array) -> Array:
        angle = np.sqrt(x * x + y * y)
        scale = np.sinc(angle / np.pi)
        return np.stack([x * scale, y * scale, np.cos(angle)], -1)


LENSES: dict[str, type[PlumbBob | Equidistant]] = {
    kind.ros_model: kind for kind in (PlumbBob, Equidistant)
}


def rescale(pixels: Array, scale: float) -> Array:
    """Pixel coordinates in a picture resized by `scale`."""
    return (pixels + 0.5) * scale - 0.5
