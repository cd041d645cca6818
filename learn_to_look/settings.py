"""The learner's settings. All of them have defaults that work."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

import numpy as np

POLICIES = ("information", "brownian")
MOST_CLEARANCE_M = 1.0  # a larger value was probably meant as centimetres
# The direction of each edge of the picture, in the camera's optical frame.
EDGES = {"top": (0, -1, 0), "bottom": (0, 1, 0), "left": (-1, 0, 0), "right": (1, 0, 0)}


@dataclass(frozen=True)
class TableOne:
    """The standard deviations of the paper's Table I, for the planar model.

    Light runs from 0 to 1. Motion is in pixels of a picture 160 wide, for a servo's whole range.
    A value that is not positive and finite raises ValueError.
    """

    light_prior: float = 0.5
    light_drift: float = 0.01
    sensor_noise: float = 0.1
    alpha_prior_px: float = 500.0
    alpha_drift_px: float = 5.0
    motor_noise_px: float = 20.0

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            if not 0 < value < np.inf:
                raise ValueError(f"{entry.name} must be positive, not {value}")


@dataclass(frozen=True)
class Settings:
    """The settings of a `Learner`. A value that is out of range raises ValueError.

    exploration: "information" or "brownian". Empty takes the model's own: Brownian for "planar".
    keyframes: how many pictures are kept for refinement. Time and memory grow with it.
    nominal_gain: radians for each unit of set-point, of either sign, as a prior. 0 if unknown.
    forward_posture: the set-points at which the head looks along the base frame's x axis.
        None takes the middle of the limits at the first picture.
    upper_edge: which edge of the picture is uppermost at the forward posture, one of `EDGES`.
        Empty takes the top. Directions need it if the camera hangs upside down or lies on its
        side, or if the tilt carries the pan.
    lens_offset_m: where the lens is, from the pivot: right, down and forward as the camera sees.
    scene_distance_m: the typical distance to the scene, as a first guess.
    least_sharpness: a picture with less than this share of its neighbours' sharpness is blurred.
    table_one: the planar model's noise levels.
    live: whether more pictures can be taken. If so, those from a base that kept moving are dropped.
    clearance_m: how far an arm's links may go from where they were at its first picture.
    """

    exploration: str = ""
    keyframes: int = 64
    nominal_gain: float = 0.0
    forward_posture: tuple[float, float] | None = None
    upper_edge: str = ""
    lens_offset_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    scene_distance_m: float = 2.0
    least_sharpness: float = 0.6
    table_one: TableOne = field(default_factory=TableOne)
    live: bool = True
    clearance_m: float = 0.1

    def __post_init__(self) -> None:
        if self.exploration not in ("", *POLICIES):
            raise ValueError(f"exploration must be one of {POLICIES}, not {self.exploration!r}")
        if self.upper_edge not in ("", *EDGES):
            raise ValueError(f"upper_edge must be one of {tuple(EDGES)}, not {self.upper_edge!r}")
        if not 8 <= self.keyframes <= 512:
            raise ValueError(f"keyframes must be from 8 to 512, not {self.keyframes}")
        if not 0 <= self.least_sharpness < 1:
            raise ValueError(
                f"least_sharpness must be from 0 to below 1, not {self.least_sharpness}"
            )
        if not 0 < self.clearance_m <= MOST_CLEARANCE_M:
            raise ValueError(
                f"clearance_m must be above 0, up to {MOST_CLEARANCE_M}, not {self.clearance_m}"
            )
        if not np.isfinite(self.nominal_gain):
            raise ValueError(f"nominal_gain must be finite, not {self.nominal_gain}")
        if self.forward_posture is not None:
            self._convert_to_floats("forward_posture", 2)
        self._convert_to_floats("lens_offset_m", 3)
        if not 4 * np.linalg.norm(self.lens_offset_m) < self.scene_distance_m < np.inf:
            raise ValueError(
                "scene_distance_m must be positive and over four times as long as lens_offset_m,"
                f" not {self.scene_distance_m}"
            )

    def _convert_to_floats(self, name: str, count: int) -> None:
        """Replaces a field by a tuple of `count` finite floats, or raises ValueError."""
        values = np.asarray(getattr(self, name), float)
        if values.shape != (count,) or not np.isfinite(values).all():
            raise ValueError(f"{name} must be {count} finite numbers, not {getattr(self, name)}")
        object.__setattr__(self, name, tuple(values.tolist()))
