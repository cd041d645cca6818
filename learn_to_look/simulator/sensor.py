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
_DOT_SHARE, _DOT_GREY = 0.012, 800  # of the pixels, and before the lens blurs them
_SPARE_NOISE = 1 << 20  # samples beyond one frame's, so that two frames rarely share their noise


class Sensor:
    """Works in 8 bits throughout, and cuts each frame's noise out of one long strip."""

    def __init__(self, spec: HeadSpec, rng: np.random.Generator) -> None:
        self._spec = spec
        self._rng = rng
        self._frames = 0
        width, height = spec.size
        x, y = np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2
        radius2 = (x**2 + y[:, None] ** 2) / (x[0] ** 2 + y[0] ** 2)
        shade = np.rint(255 * (1 - spec.vignetting * radius2)).astype(np.uint8)
        self._shade = cv2.cvtColor(shade, cv2.COLOR_GRAY2BGR)
        noise = rng.standard_normal(self._shade.size + _SPARE_NOISE, dtype=np.float32)
        self._noise = np.clip(noise * spec.noise + 128.5, 0, 255).astype(np.uint8)

    def expose(self, light: Array, brightness: float, covered: bool) -> Array:
        """A new BGR frame."""
        if covered:
            frame = np.full_like(light, _DARK)
        else:
            frame = cv2.multiply(light, self._shade, scale=self._gain(light, brightness) / 255)
            if self._spec.flicker:
                frame = self._banded(frame)
            if self._spec.projector:
                frame = cv2.add(frame, self._dots)
            if self._spec.overlay:
                self._draw_overlay(frame)
        self._frames += 1
        start = self._rng.integers(_SPARE_NOISE)
        noise = self._noise[start : start + frame.size].reshape(frame.shape)
        return np.asarray(cv2.addWeighted(frame, 1, noise, 1, -128, dst=frame))

    def cloth(self) -> Array:
        """The light from a checked cloth that hangs on the head, too near to be sharp."""
        checks = np.random.default_rng(0).integers(30, 220, (9, 12, 3), dtype=np.uint8)
        cloth = cv2.resize(checks, self._spec.size, interpolation=cv2.INTER_NEAREST)
        return np.asarray(cv2.blur(cloth, (5, 5)))

    def overlay_mask(self) -> Array:
        """A mask as a user would draw it: 0 on the overlay, 255 elsewhere."""
        drawn = np.zeros_like(self._shade)
        if self._spec.overlay:
            self._draw_overlay(drawn)
        return np.where(drawn.any(axis=2), 0, 255).astype(np.uint8)

    def _gain(self, light: Array, brightness: float) -> float:
        if not self._spec.auto_exposure:
            return brightness
        metered = max(float(light[::16, ::16].mean()) * brightness, 1.0)
        return brightness * float(np.clip(MID_GREY / metered, *_GAIN_RANGE))

    def _banded(self, frame: Array) -> Array:
        cycles = np.linspace(0, _BANDS, len(frame)) + self._rng.random()
        lamps = 1 + self._spec.flicker * np.cos(2 * np.pi * cycles)
        return np.asarray((frame * lamps[:, None, None]).clip(0, 255), np.uint8)

    @cached_property
    def _dots(self) -> Array:
        lit = self._rng.random(self._shade.shape[:2]) < _DOT_SHARE
        dots = cv2.convertScaleAbs(cv2.GaussianBlur(lit * float(_DOT_GREY), (0, 0), 1))
        return np.asarray(cv2.cvtColor(dots, cv2.COLOR_GRAY2BGR))

    def _draw_overlay(self, frame: Array) -> None:
        width, height = self._spec.size
        clock = frame[: height // 12, : width // 3]
        clock[:] = 20
        corner = (width // 100, height // 16)
        text = f"12:00:{self._frames % 60:02}"
        cv2.putText(clock, text, corner, cv2.FONT_HERSHEY_SIMPLEX, height / 480, (255,) * 3, 2)
        shoulder = (width * 9 // 10, height)
        wrist = (width * 7 // 10, height * 7 // 10)
        cv2.line(frame, shoulder, wrist, (30, 110, 230), height // 8)
        cv2.circle(frame, wrist, height // 24, (40, 40, 40), cv2.FILLED)
