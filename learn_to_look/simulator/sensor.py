"""From light to a frame: vignetting, exposure, noise, and what is fixed in the picture."""

from functools import cached_property

import cv2
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.room import MID_GREY
from learn_to_look.simulator.spec import HeadSpec

_GAIN_RANGE = (0.5, 2.0)  # of auto-exposure: a stop either way
_DARK = 10  # the grey level under a lens cap
_BANDS = 6.4  # in a frame, of lamps that flicker
_DOT_SHARE = 0.012  # of the pixels, which a depth camera's projector lights
_DOT_GREY = 800.0  # a dot's level before the lens blurs it
_NOISE_ZERO = 128  # the offset with which signed noise is stored in 8 bits
_SPARE_NOISE = 1 << 20  # samples beyond one frame's, so that two frames rarely share their noise


class Sensor:
    """An image sensor. For speed it works in 8 bits, and cuts its noise out of one long strip."""

    def __init__(self, spec: HeadSpec, rng: np.random.Generator) -> None:
        self._spec = spec
        self._rng = rng
        self._frame_count = 0
        width, height = spec.size
        x = np.arange(width) - (width - 1) / 2
        y = np.arange(height) - (height - 1) / 2
        radius_squared = (x**2 + y[:, None] ** 2) / (x[0] ** 2 + y[0] ** 2)  # 1 in the corners
        shade = np.rint(255 * (1 - spec.vignetting * radius_squared)).astype(np.uint8)
        self._shade = cv2.cvtColor(shade, cv2.COLOR_GRAY2BGR)
        noise = rng.standard_normal(self._shade.size + _SPARE_NOISE, dtype=np.float32)
        # The half makes the cast round to the nearest level.
        self._noise = np.clip(noise * spec.noise + (_NOISE_ZERO + 0.5), 0, 255).astype(np.uint8)

    def expose(self, light: Array, brightness: float, covered: bool) -> Array:
        """Returns a new BGR frame of that light, or a dark one if the lens is covered."""
        if covered:
            frame = np.full_like(light, _DARK)
        else:
            frame = cv2.multiply(light, self._shade, scale=self._gain(light, brightness) / 255)
            if self._spec.flicker:
                frame = self._with_flicker(frame)
            if self._spec.projector:
                frame = cv2.add(frame, self._dots)
            if self._spec.overlay:
                self._draw_overlay(frame)
        self._frame_count += 1
        start = self._rng.integers(_SPARE_NOISE)
        noise = self._noise[start : start + frame.size].reshape(frame.shape)
        return np.asarray(cv2.addWeighted(frame, 1, noise, 1, -_NOISE_ZERO, dst=frame))

    def cloth(self) -> Array:
        """Returns the light from a checked cloth that hangs on the head, too near to be sharp."""
        checks = np.random.default_rng(0).integers(30, 220, (9, 12, 3), dtype=np.uint8)
        cloth = cv2.resize(checks, self._spec.size, interpolation=cv2.INTER_NEAREST)
        return np.asarray(cv2.blur(cloth, (5, 5)))

    def overlay_mask(self) -> Array:
        """Returns a mask as a user would draw it: 0 on the overlay, 255 elsewhere."""
        drawn = np.zeros_like(self._shade)
        if self._spec.overlay:
            self._draw_overlay(drawn)
        return np.where(drawn.any(axis=2), 0, 255).astype(np.uint8)

    def _gain(self, light: Array, brightness: float) -> float:
        """Returns the factor on the light: the room's brightness, times auto-exposure's gain."""
        if not self._spec.auto_exposure:
            return brightness
        metered = max(float(light[::16, ::16].mean()) * brightness, 1.0)
        return brightness * float(np.clip(MID_GREY / metered, *_GAIN_RANGE))

    def _with_flicker(self, frame: Array) -> Array:
        cycles = np.linspace(0, _BANDS, len(frame)) + self._rng.random()
        lamps = 1 + self._spec.flicker * np.cos(2 * np.pi * cycles)
        return np.asarray((frame * lamps[:, None, None]).clip(0, 255), np.uint8)

    @cached_property
    def _dots(self) -> Array:
        lit = self._rng.random(self._shade.shape[:2]) < _DOT_SHARE
        dots = cv2.convertScaleAbs(cv2.GaussianBlur(np.where(lit, _DOT_GREY, 0.0), (0, 0), 1))
        return np.asarray(cv2.cvtColor(dots, cv2.COLOR_GRAY2BGR))

    def _draw_overlay(self, frame: Array) -> None:
        """Draws a running clock at the top left, and an orange arm at the bottom right."""
        width, height = self._spec.size
        clock = frame[: height // 12, : width // 3]
        clock[:] = 20
        corner = (width // 100, height // 16)
        text = f"12:00:{self._frame_count % 60:02}"
        cv2.putText(clock, text, corner, cv2.FONT_HERSHEY_SIMPLEX, height / 480, (255,) * 3, 2)
        shoulder = (width * 9 // 10, height)
        wrist = (width * 7 // 10, height * 7 // 10)
        cv2.line(frame, shoulder, wrist, (30, 110, 230), height // 8)
        cv2.circle(frame, wrist, height // 24, (40, 40, 40), cv2.FILLED)
