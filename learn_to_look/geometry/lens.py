"""Lenses: between pixels and rays in the camera's optical frame.

Axes are x right, y down, z forward; pixel (0, 0) is the centre of the top left pixel. Both kinds of
lens map a ray to an ideal plane, and then distort that plane by OpenCV's terms. For a place (x, y)
on it, with r^2 = x^2 + y^2 and gain = 1 + k1 r^2 + k2 r^4:

    u = focal_x (x gain + 2 p1 x y + p2 (r^2 + 2 x^2)) + centre_x
    v = focal_y (y gain + 2 p2 x y + p1 (r^2 + 2 y^2)) + centre_y

Outside the picture the gain is held constant, so that the polynomial cannot fold rays back into it.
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
BY_LENS = slice(0, 8)
BY_TURN = slice(8, 11)
BY_PARALLAX = slice(11, 14)
BY_SOURCE = slice(14, 22)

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
        """The horizontal focal length."""
        return float(np.exp(self.parameters[FOCAL]))

    @cached_property
    def focals_px(self) -> tuple[float, float]:
        """The horizontal and the vertical focal length."""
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
        """Returns the same lens for the picture resized by `scale`, which gave it `size`."""
        parameters = self.parameters.copy()
        parameters[FOCAL] += np.log(scale)
        parameters[CENTRE] = rescale(parameters[CENTRE], scale)
        return replace(self, parameters=parameters, size=size)

    def contains(self, pixels: Array, margin_px: float = 0.0) -> Array:
        """Returns which pixels (..., 2) are at least `margin_px` inside the picture's edge."""
        x, y = pixels[..., 0], pixels[..., 1]
        low = margin_px - 0.5
        width, height = self.size
        inside: Array = (x >= low) & (y >= low) & (x <= width - 1 - low) & (y <= height - 1 - low)
        return inside

    def project(self, points: Array) -> Array:
        """Returns the pixels (..., 2) at which points (..., 3) of the optical frame appear."""
        x, y = self._ideal(points)
        gain = self._gain(x * x + y * y)
        shift_x, shift_y = self._tangential(x, y)
        focal_x, focal_y = self.focals_px
        centre_x, centre_y = self.parameters[CENTRE].tolist()
        across = (x * gain + shift_x) * focal_x
        down = (y * gain + shift_y) * focal_y
        return np.stack([across + centre_x, down + centre_y], -1)

    def rays(self, pixels: Array) -> Array:
        """Returns the unit rays (..., 3) that pixels (..., 2) show. It inverts `project`."""
        plane = (pixels - self.parameters[CENTRE]) / self.focals_px
        x, y = plane[..., 0], plane[..., 1]
        gain = self._gain_at_distorted(x, y)
        if self._is_decentred:
            shift_x, shift_y = self._tangential(x / gain, y / gain)  # small, so one round will do
            x = x - shift_x
            y = y - shift_y
            gain = self._gain_at_distorted(x, y)
        return self._lift(x / gain, y / gain)

    def pixels(self, directions: Array) -> Array:
        """Returns project(direction - offset) (..., 2), for unit directions (..., 3)."""
        return self.project(directions - self.offset.astype(directions.dtype))

    def directions(self, pixels: Array) -> Array:
        """Returns the unit directions (..., 3) from the pivot to what pixels (..., 2) show.

        A direction is offset + t ray, where t > 0 makes its length 1.
        """
        rays = self.rays(pixels)
        along = rays @ self.offset
        distance = np.sqrt(1 - self.offset @ self.offset + along * along) - along
        directions: Array = self.offset + rays * distance[..., None]
        return directions

    def reproject(
        self, pixels_a: Array, R_b_a: Array, parallax: Array, source: Lens | None = None
    ) -> Array:
        """Returns where pixels (..., n, 2) of picture a appear in picture b.

            pixel_b = project(R_b_a ray_a + parallax)

        `parallax` is a's position in b, times the inverse depth. `source` is the lens of a, if
        that is not this one.
        """
        return self.project((source or self).rays(pixels_a) @ transposed(R_b_a) + parallax)

    def reproject_jacobian(
        self,
        pixels_a: Array,
        R_b_a: Array,
        parallax: Array | float = 0.0,
        source: Lens | None = None,
    ) -> tuple[Array, Array]:
        """Returns the pixels of `reproject` (..., n, 2), and their Jacobian (..., n, 2, 22).

        Its columns are `BY_LENS`, `BY_TURN` for w in Exp(w) R_b_a, `BY_PARALLAX` and `BY_SOURCE`.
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
        """Returns the rays (..., 3) of pixels (..., 2), and d ray / d parameters (..., 3, 8).

        The pixel stays fixed, so with P = d pixel / d point and L = d pixel / d parameters:

            d ray / d parameters = -P' (P P')^-1 L
        """
        rays = self.rays(pixels)
        by_lens, by_point = self.jacobians(rays)
        gram = by_point @ transposed(by_point)
        adjugate = gram[..., ::-1, ::-1] * np.array([[1, -1], [-1, 1]])
        determinant = gram[..., 0, 0] * gram[..., 1, 1] - gram[..., 0, 1] ** 2
        return rays, transposed(by_point) @ (adjugate / -determinant[..., None, None]) @ by_lens

    def jacobians(self, points: Array) -> tuple[Array, Array]:
        """Returns d pixel / d parameters (..., 2, 8) and d pixel / d point (..., 2, 3)."""
        x, y = self._ideal(points)
        k1, k2 = self.parameters[RADIAL]
        p1, p2 = self.parameters[TANGENTIAL]
        radius2 = x * x + y * y
        xy = x * y
        clipped2 = np.minimum(radius2, self._largest_radius2)
        gain = self._gain(radius2)
        # d gain / dx = slope x, and likewise for y. Where the radius is clipped, it is 0.
        slope = np.where(radius2 == clipped2, 2 * (k1 + 2 * k2 * clipped2), 0)

        # The points' axes come last while it is filled, so that each write is contiguous.
        count = len(LENS_NAMES)
        rows = np.zeros((2, count + 2, *x.shape))
        by_lens = rows[:, :count]
        by_plane = rows[:, count:]
        by_lens[0, TANGENTIAL] = 2 * xy, radius2 + 2 * x * x
        by_lens[1, TANGENTIAL] = radius2 + 2 * y * y, 2 * xy
        off_diagonal = slope * xy + 2 * (p1 * x + p2 * y)
        by_plane[0] = gain + slope * x * x + 2 * p1 * y + 6 * p2 * x, off_diagonal
        by_plane[1] = off_diagonal, gain + slope * y * y + 6 * p1 * y + 2 * p2 * x
        shifts = self._tangential(x, y)
        for axis, coordinate in enumerate((x, y)):
            by_lens[axis, FOCAL] = coordinate * gain + shifts[axis]
            by_lens[axis, RADIAL] = coordinate * clipped2, coordinate * clipped2 * clipped2
            rows[axis] *= self.focals_px[axis]
            by_lens[axis, CENTRE][axis] = 1
        by_lens[1, ASPECT] = by_lens[1, FOCAL]
        rows = np.ascontiguousarray(np.moveaxis(rows, (0, 1), (-2, -1)))
        return rows[..., :count], rows[..., count:] @ self._ideal_jacobian(points, x, y)

    @abstractmethod
    def _ideal(self, points: Array) -> tuple[Array, Array]:
        """Returns x and y (...) on the ideal plane, for points (..., 3)."""

    @abstractmethod
    def _ideal_jacobian(self, points: Array, x: Array, y: Array) -> Array:
        """Returns d (x, y) / d point (..., 2, 3), given the points' x and y from `_ideal`."""

    @abstractmethod
    def _lift(self, x: Array, y: Array) -> Array:
        """Returns the unit rays (..., 3) of places on the ideal plane. It inverts `_ideal`."""

    def _gain(self, radius2: Array) -> Array:
        """Returns 1 + k1 r^2 + k2 r^4, with r^2 clipped to `_largest_radius2`."""
        k1, k2 = self.parameters[RADIAL].tolist()
        clipped2 = np.minimum(radius2, self._largest_radius2)
        gain: Array = 1 + clipped2 * (k1 + k2 * clipped2)
        return gain

    def _gain_at_distorted(self, x: Array, y: Array) -> Array:
        """Returns the radial gain that took a place to (x, y), by interpolating a table."""
        return self._gain(np.interp(np.sqrt(x * x + y * y), self._distorted_radii, _RADII) ** 2)

    @cached_property
    def _is_decentred(self) -> bool:
        return bool(np.abs(self.parameters[TANGENTIAL]).max() > _LEAST_TANGENTIAL)

    def _tangential(self, x: Array, y: Array) -> tuple[Array | float, Array | float]:
        """Returns the shift of (x, y) by p1 and p2, which is 0 beyond `_largest_radius2`."""
        if not self._is_decentred:
            return 0.0, 0.0
        p1, p2 = self.parameters[TANGENTIAL].tolist()
        radius2 = x * x + y * y
        inside = radius2 < self._largest_radius2
        common = 2 * (p1 * y + p2 * x)
        shift_x = np.where(inside, p2 * radius2 + x * common, 0)
        shift_y = np.where(inside, p1 * radius2 + y * common, 0)
        return shift_x, shift_y

    @cached_property
    def _distorted_radii(self) -> Array:
        radii: Array = _RADII * self._gain(_RADII**2)
        return radii

    @cached_property
    def _largest_radius2(self) -> float:
        """The r^2 at which the distortion is clipped: past the corners, or before it folds back."""
        k1, k2 = self.parameters[RADIAL]
        radius2 = _RADII**2
        distorted = _RADII * (1 + radius2 * (k1 + k2 * radius2))
        slope = 1 + radius2 * (3 * k1 + 5 * k2 * radius2)
        diagonal = np.hypot(*np.divide(self.size, self.focals_px))
        beyond = (slope < _LEAST_SLOPE) | (distorted > _PAST_THE_CORNERS * diagonal)
        beyond[-1] = True
        return float(radius2[beyond.argmax()])


class PlumbBob(Lens):
    """A pinhole: a point (X, Y, Z) lies at (X, Y) / Z on the ideal plane."""

    ros_model = "plumb_bob"

    def _ideal(self, points: Array) -> tuple[Array, Array]:
        z = points[..., 2]
        inverse_z = 1 / np.maximum(z, _LEAST_DEPTH)
        x = np.where(z > _LEAST_DEPTH, points[..., 0], 1) * inverse_z
        return x, points[..., 1] * inverse_z

    def _ideal_jacobian(self, points: Array, x: Array, y: Array) -> Array:
        jacobian = np.zeros((*x.shape, 2, 3))
        jacobian[..., 0, 0] = 1
        jacobian[..., 1, 1] = 1
        jacobian[..., 0, 2] = -x
        jacobian[..., 1, 2] = -y
        return np.asarray(jacobian / np.maximum(points[..., 2, None, None], _LEAST_DEPTH))

    def _lift(self, x: Array, y: Array) -> Array:
        return unit(np.stack([x, y, np.ones_like(x)], -1))


class Equidistant(Lens):
    """A fisheye: (X, Y, Z) lies at (X, Y) atan2(r, Z) / r on the ideal plane, with r = |(X, Y)|."""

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
    """Returns where pixels (..., 2) lie once their picture is resized by `scale`."""
    return (pixels + 0.5) * scale - 0.5
