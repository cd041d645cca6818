"""A lens in any of the models of ROS's CameraInfo, and how frames are read out of its sensor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from scipy.optimize import least_squares

from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import (
    ASPECT,
    CENTRE,
    FOCAL,
    RADIAL,
    TANGENTIAL,
    Equidistant,
    Lens,
    PlumbBob,
)

_FISHEYES = ("equidistant", "fisheye", "kannala_brandt")
_MOST_TERMS = 14  # of OpenCV's pinhole: plumb_bob has the first five, and rational_polynomial eight
_SAMPLES = 15  # pixels each way, which stand for the whole frame
_GOOD_FIT_PX = 0.2  # RMS: a lens that is this near needs no other model
# The penalty for changing a distortion term by 1. Rational terms trade against each other freely.
_REGULARISATION_PX = 0.01
_PLAIN_FIELDS = "matrix", "distortion", "size", "model"


@dataclass(frozen=True, eq=False)
class Camera:
    """A lens in OpenCV's parameters, for frames of `size` (width, height).

    A "plumb_bob" with more than five terms is taken for rational, since some drivers label it so.
    """

    matrix: Array
    distortion: Array
    size: tuple[int, int]
    model: str = "plumb_bob"  # or "rational_polynomial", or "equidistant" for a fisheye
    stereo: tuple[Array, Array] | None = None  # of one of a pair: its rectification and projection
    readout: Readout | None = None  # None: the frames are the sensor's own

    @property
    def rectification(self) -> Array:
        """CameraInfo's R."""
        return self.stereo[0] if self.stereo else np.eye(3)

    @property
    def projection(self) -> Array:
        """CameraInfo's P."""
        return self.stereo[1] if self.stereo else np.column_stack([self.matrix, np.zeros(3)])

    @property
    def is_stated(self) -> bool:
        """Whether it holds a calibration. A driver that has none publishes zeros."""
        numbers = np.r_[np.ravel(self.matrix), np.ravel(self.distortion)]
        return bool(np.isfinite(numbers).all() and (np.diag(self.matrix) > 0).all())

    @property
    def of_sensor(self) -> Camera:
        """The lens of the raw frames at full size, which is what a driver's own file holds."""
        return self.readout.sensor_lens(self) if self.readout else self

    def project(self, rays: Array) -> Array:
        """Returns the pixels (n, 2) at which OpenCV's model puts rays (n, 3)."""
        projector = cv2.fisheye if self._is_fisheye else cv2
        points = np.array(rays, float)[:, None]
        no_motion = np.zeros(3)
        pixels = projector.projectPoints(points, no_motion, no_motion, *self._terms)[0]
        return np.asarray(pixels[:, 0])

    @cached_property
    def samples(self) -> tuple[Array, Array]:
        """Unit rays (n, 3) from all over the frame, and their pixels (n, 2)."""
        grid = np.meshgrid(*(np.linspace(0, side - 1, _SAMPLES) for side in self.size))
        pixels = np.stack(grid, -1).reshape(-1, 1, 2)
        if self._is_fisheye:
            plane = cv2.fisheye.undistortPoints(pixels, *self._terms)
        else:
            plane = cv2.undistortPoints(pixels, *self._terms)
        # That inverse is rough where the distortion is strong, so the rays are projected again.
        rays = unit(np.c_[plane[:, 0], np.ones(len(plane))])
        found = self.project(rays)
        is_near = np.linalg.norm(found - pixels[:, 0], axis=1) < min(self.size) / _SAMPLES
        return rays[is_near], found[is_near]

    @cached_property
    def lens(self) -> Lens:
        """The `Lens` that fits it best. That has two radial terms, where a driver has up to six."""
        own_kind = Equidistant if self._is_fisheye else PlumbBob
        lens, error_px = self._nearest(own_kind)
        if error_px < _GOOD_FIT_PX:
            return lens
        other_kind = PlumbBob if self._is_fisheye else Equidistant
        other_lens, other_error_px = self._nearest(other_kind)
        return other_lens if other_error_px < error_px else lens

    def fitted_to(self, rays: Array, pixels: Array) -> Camera:
        """Returns the camera that best projects rays (n, 3) to pixels (n, 2), in least squares."""
        entries = ([0, 1, 0, 1], [0, 1, 2, 2])  # of fx, fy, cx and cy in the matrix
        terms = np.ravel(self.distortion)

        def camera(values: Array) -> Camera:
            matrix = np.eye(3)
            matrix[entries] = values[:4]
            return replace(self, matrix=matrix, distortion=values[4:])

        def residuals(values: Array) -> Array:
            misses = camera(values).project(rays) - pixels
            return np.concatenate([misses.ravel(), _REGULARISATION_PX * (values[4:] - terms)])

        start = np.r_[self.matrix[entries], terms]
        return camera(least_squares(residuals, start, x_scale="jac").x)

    def fields(self) -> dict[str, Any]:
        """Returns it as lists, numbers and text, which `from_fields` reads back."""
        fields = {name: np.asarray(getattr(self, name)).tolist() for name in _PLAIN_FIELDS}
        if self.stereo:
            fields["stereo"] = [matrix.tolist() for matrix in self.stereo]
        if self.readout:
            fields["readout"] = {**vars(self.readout), "sensor": self.readout.sensor.fields()}
        return fields

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Camera:
        matrix, distortion, (width, height), model = (fields[name] for name in _PLAIN_FIELDS)
        camera = cls(np.array(matrix), np.array(distortion), (width, height), model)
        if stereo := fields.get("stereo"):
            camera = replace(camera, stereo=(np.array(stereo[0]), np.array(stereo[1])))
        if readout := fields.get("readout"):
            sensor = cls.from_fields(readout["sensor"])
            camera = replace(camera, readout=Readout(**{**readout, "sensor": sensor}))
        return camera

    @property
    def _is_fisheye(self) -> bool:
        return self.model in _FISHEYES

    @property
    def _terms(self) -> tuple[Array, Array]:
        """The camera matrix, and the distortion padded or cut to the length that OpenCV takes."""
        count = 4 if self._is_fisheye else _MOST_TERMS
        terms = np.r_[np.ravel(self.distortion), np.zeros(count)][:count]
        return np.array(self.matrix, float), terms

    def _nearest(self, kind: type[PlumbBob | Equidistant]) -> tuple[Lens, float]:
        """Returns the lens of that kind that best fits the `samples`, and its RMS error in pixels.

        Only the focal length and the radial terms are fitted. The other parameters are copied.
        """
        matrix, terms = self._terms
        rays, pixels = self.samples
        start = np.zeros(TANGENTIAL.stop)
        free = np.r_[FOCAL, RADIAL]
        start[FOCAL] = np.log(matrix[0, 0])
        start[CENTRE] = matrix[:2, 2]
        start[ASPECT] = np.log(matrix[1, 1] / matrix[0, 0])
        if kind is PlumbBob and not self._is_fisheye:
            start[TANGENTIAL] = terms[2:4]

        def lens(values: Array) -> Lens:
            parameters = start.copy()
            parameters[free] = values
            return kind(parameters, (int(self.size[0]), int(self.size[1])))

        fit = least_squares(
            lambda values: (lens(values).project(rays) - pixels).ravel(), start[free]
        )
        return lens(fit.x), float(np.sqrt(2 * fit.cost / len(rays)))


@dataclass(frozen=True, eq=False)
class Readout:
    """Frames that are rectified, then cut out of the `sensor`'s at a `corner`, and then binned.

    The sensor's lens is the driver's own, and holds its R and P.
    """

    sensor: Camera
    corner: tuple[int, int] = (0, 0)
    binning: tuple[int, int] = (1, 1)
    is_rectified: bool = False

    def camera(self, size: tuple[int, int]) -> Camera:
        """Returns the lens of the frames that are read out, which are of `size`."""
        lens = replace(self.sensor, stereo=None)
        if self.is_rectified:
            lens = Camera(self.sensor.projection[:, :3], np.zeros(5), size)
        return replace(lens, matrix=self._to_frames @ lens.matrix, size=size, readout=self)

    def sensor_lens(self, camera: Camera) -> Camera:
        """Returns the sensor's lens, given a new calibration of the frames that are read out."""
        sensor = self.sensor
        matrix = np.linalg.solve(self._to_frames, camera.matrix)
        if not self.is_rectified:
            stereo = None
            if camera.stereo:
                stereo = camera.rectification, np.linalg.solve(self._to_frames, camera.projection)
            return Camera(matrix, camera.distortion, sensor.size, camera.model, stereo)
        # The driver took each rectified pixel from a raw pixel, so both show the same ray.
        rays, pixels = camera.samples
        to_raw_rays = np.linalg.inv(
            self._to_frames @ sensor.projection[:, :3] @ sensor.rectification
        )
        raw_pixels = sensor.project(np.c_[pixels, np.ones(len(pixels))] @ to_raw_rays.T)
        return sensor.fitted_to(rays @ sensor.rectification, raw_pixels)

    @property
    def _to_frames(self) -> Array:
        """The homography (3, 3) from the sensor's pixels to the frames'.

            frame pixel = (sensor pixel - corner + 1/2) / binning - 1/2

        A binned pixel lies at the middle of those that it joins.
        """
        scales = 1 / np.array(self.binning)
        matrix = np.eye(3)
        matrix[:2, :2] = np.diag(scales)
        matrix[:2, 2] = (0.5 - np.array(self.corner)) * scales - 0.5
        return matrix
