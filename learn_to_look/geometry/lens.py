"""The lens: between pixels and directions in the camera's optical frame.

Axes are x right, y down, z forward; pixel (0, 0) is the centre of the top left pixel. Distortion
is OpenCV's k1 and k2. Directions are seen from the head's pivot: the lens sits at `offset` from
it, in units of the scene's distance, so a turning head is a pure rotation of directions.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learn_to_look.geometry.arrays import Array, transposed, unit

LENS_NAMES = (
    "log_focal_px", "centre_x_px", "centre_y_px", "k1", "k2", "offset_x", "offset_y", "offset_z",
)  # fmt: skip

_RADII = np.linspace(0.0, 4.0, 401)


@dataclass(frozen=True, eq=False)
class Lens:
    """A lens with parameters in the order of `LENS_NAMES`, for pictures of (width, height)."""

    parameters: Array
    size: tuple[int, int]

    @cached_property
    def focal_px(self) -> float:
        return float(np.exp(self.parameters[0]))

    @property
    def middle(self) -> Array:
        """The pixel that a look brings its target to."""
        return np.asarray((np.array(self.size) - 1) / 2)

    @cached_property
    def gaze(self) -> Array:
        """The direction of the middle pixel."""
        return self.directions(self.middle)

    @cached_property
    def view_rad(self) -> Array:
        """The field of view across and down, through the middle."""
        half = np.diag(self.size) / 2
        cosines = (self.directions(self.middle - half) * self.directions(self.middle + half)).sum(1)
        angles: Array = np.arccos(cosines)
        return angles

    @cached_property
    def reach_rad(self) -> float:
        """The angle from the optical axis to the farthest corner."""
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.size - 0.5
        return float(np.arccos(self.directions(corners)[:, 2].min()))

    def scaled(self, scale: float, size: tuple[int, int]) -> Lens:
        """The same lens for the picture resized by `scale`, which gave it `size`."""
        parameters = self.parameters.copy()
        parameters[0] += np.log(scale)
        parameters[1:3] = rescale(parameters[1:3], scale)
        return Lens(parameters, size)

    def with_focal(self, focal_px: float) -> Lens:
        return Lens(np.r_[np.log(focal_px), self.parameters[1:]], self.size)

    def contains(self, pixels: Array, margin_px: float = 0.0) -> Array:
        x, y = pixels[..., 0], pixels[..., 1]
        low, (width, height) = margin_px - 0.5, self.size
        inside: Array = (x >= low) & (y >= low) & (x <= width - 1 - low) & (y <= height - 1 - low)
        return inside

    def pixels(self, directions: Array) -> Array:
        """Where unit directions appear. Those behind the camera land far outside the picture."""
        x, y, _ = self._plane(directions)
        scale = self.focal_px * self._gain(x * x + y * y)
        centre_x, centre_y = self.parameters[1:3].tolist()
        return np.stack([x * scale + centre_x, y * scale + centre_y], -1)

    def directions(self, pixels: Array) -> Array:
        """The unit directions that pixels show."""
        x = (pixels[..., 0] - self.parameters[1]) / self.focal_px
        y = (pixels[..., 1] - self.parameters[2]) / self.focal_px
        distorted = np.sqrt(x * x + y * y)
        radius = np.interp(distorted, _RADII * self._gain(_RADII**2), _RADII)
        gain = self._gain(radius * radius)
        rays = unit(np.stack([x, y, gain], -1))
        offset = self.parameters[5:]
        along = rays @ offset
        reach = np.sqrt(1 - offset @ offset + along * along) - along
        directions: Array = offset + rays * reach[..., None]
        return directions

    def jacobian(self, directions: Array) -> Array:
        """d pixel / d (parameters, w), of shape (..., 2, 11), where w turns the direction."""
        x, y, inverse_z = self._plane(directions)
        k1, k2 = self.parameters[3:5]
        radius2 = x * x + y * y
        held = np.minimum(radius2, self._largest_radius2)
        gain = self._gain(radius2)
        slope = 2 * (k1 + 2 * k2 * held) * (radius2 == held)
        dx, dy, dz = np.moveaxis(directions, -1, 0)
        rows = np.zeros((2, 11, *x.shape))
        for axis, coordinate in enumerate((x, y)):
            scaled = self.focal_px * coordinate
            by_x = (scaled * slope * x + self.focal_px * gain * (axis == 0)) * inverse_z
            by_y = (scaled * slope * y + self.focal_px * gain * (axis == 1)) * inverse_z
            by_z = -by_x * x - by_y * y
            row = rows[axis]
            row[0], row[1 + axis] = scaled * gain, 1.0
            row[3], row[4] = scaled * held, scaled * held * held
            row[5], row[6], row[7] = -by_x, -by_y, -by_z
            row[8], row[9] = dy * by_z - dz * by_y, dz * by_x - dx * by_z
            row[10] = dx * by_y - dy * by_x
        return np.ascontiguousarray(np.moveaxis(rows, (0, 1), (-2, -1)))

    def transfer(self, pixels_a: Array, R_b_a: Array) -> Array:
        """Where pixels (..., n, 2) of picture a appear in picture b."""
        return self.pixels(self.directions(pixels_a) @ transposed(R_b_a))

    def transfer_jacobian(self, pixels_a: Array, R_b_a: Array) -> tuple[Array, Array]:
        """`transfer`, and its derivative (..., n, 2, 11) by the parameters and by Exp(w) R_b_a.

        The lens acts twice. Its effect in a is that of the small pan and tilt which moves the
        pixel as much, and b sees that turn like any other.
        """
        in_a = self.directions(pixels_a)
        in_b = in_a @ transposed(R_b_a)
        at_a, at_b = self.jacobian(in_a), self.jacobian(in_b)
        turn = at_a[..., 8:10]
        adjugate = transposed(turn[..., ::-1, ::-1]) * np.array([[1, -1], [-1, 1]])
        determinant = turn[..., 0, 0] * turn[..., 1, 1] - turn[..., 0, 1] * turn[..., 1, 0]
        b_by_a = at_b[..., 8:] @ R_b_a[..., None, :, :2] @ (adjugate / determinant[..., None, None])
        at_b[..., :8] -= b_by_a @ at_a[..., :8]
        return self.pixels(in_b), at_b

    def _plane(self, directions: Array) -> tuple[Array, Array, Array]:
        offset_x, offset_y, offset_z = self.parameters[5:].tolist()
        z = directions[..., 2] - offset_z
        inverse_z = 1 / np.maximum(z, 1e-3)
        x = np.where(z > 1e-3, directions[..., 0] - offset_x, 1) * inverse_z
        return x, (directions[..., 1] - offset_y) * inverse_z, inverse_z

    def _gain(self, radius2: Array) -> Array:
        k1, k2 = self.parameters[3:5].tolist()
        held = np.minimum(radius2, self._largest_radius2)
        gain: Array = 1 + held * (k1 + k2 * held)
        return gain

    @cached_property
    def _largest_radius2(self) -> float:
        """Where the distortion stops growing: past the corners, or before it folds back."""
        k1, k2 = self.parameters[3:5]
        radius2 = _RADII**2
        distorted = _RADII * (1 + radius2 * (k1 + k2 * radius2))
        slope = 1 + radius2 * (3 * k1 + 5 * k2 * radius2)
        beyond = (slope < 0.1) | (distorted > 0.6 * np.hypot(*self.size) / self.focal_px)
        beyond[-1] = True
        return float(radius2[beyond.argmax()])


def rescale(pixels: Array, scale: float) -> Array:
    """Pixel coordinates in a picture resized by `scale`."""
    return (pixels + 0.5) * scale - 0.5
