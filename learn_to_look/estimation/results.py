"""What the models report."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import Any

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.sphere import Grid


class Quality(Enum):
    """The verdict on a frame. Only a good one is learned from."""

    GOOD = "the picture is good"
    COVERED = "the picture is dark and empty: the lens is covered or the lights are off"
    FEATURELESS = "the picture has too little texture: a blank surface, one straight edge or noise"
    BLURRED = "the picture is blurred"
    UNPLACED = "the picture shares too little with those seen so far"
    UNRECOGNISED = "the picture does not show what the mosaic remembers there"
    DISPLACED = "the camera is not where the motors should have put it"
    STUCK = "the picture does not follow the motors"


@dataclass(frozen=True, eq=False)
class Gaze:
    """Where the camera looked in one frame.

    `pose` and its `covariance` are in the model's own coordinates: the rotation vector of
    R_world_camera, or the picture's place (x, y, 0) on the planar mosaic. A gaze that is not
    `registered` rests on the motor model alone.
    """

    trail: Array
    pose: Array
    covariance: Array
    registered: bool = False

    @property
    def posture(self) -> Array:
        posture: Array = self.trail[-1]
        return posture


@dataclass(frozen=True, eq=False)
class Transform:
    """A transform tau from the previous frame to this one, with the three terms of g(tau).

    `rotation` is the camera's turn, as a rotation vector in its optical frame (zero for the planar
    model). `shift_px` moves the picture's content, so it is opposite to the gaze's motion.
    """

    rotation: Array
    shift_px: Array
    motion_match: float
    image_match: float
    uncertainty_penalty: float

    @property
    def g(self) -> float:
        return self.motion_match + self.image_match + self.uncertainty_penalty


@dataclass(frozen=True, eq=False)
class Fixation:
    """What one frame showed.

    `intended` is tau as alpha predicted it and `inferred` is tau*, whose `covariance` is in square
    radians (square pixels for the planar model). `reconstruction` and `divergence` are the two
    terms of the sequential free energy, in nats.
    """

    quality: Quality
    gaze: Gaze
    intended: Transform
    inferred: Transform
    covariance: Array
    reconstruction: float
    divergence: float
    learned: bool = False

    @property
    def trusted(self) -> bool:
        return self.quality is Quality.GOOD

    @property
    def reason(self) -> str:
        return str(self.quality.value)

    @property
    def surprise(self) -> float:
        return self.reconstruction + self.divergence


@dataclass(frozen=True)
class Quantity:
    """A learned quantity with its posterior standard deviation, which is NaN if it has none."""

    name: str
    value: float
    sigma: float
    unit: str


@dataclass(frozen=True)
class Finding:
    """A mistake in the set-up that the pictures show, with its mend."""

    sentence: str
    can_export: bool  # whether corrected origins make the URDF right all the same


@dataclass(frozen=True, eq=False)
class Check:
    """How well something that claims to know the head has predicted some moves.

    The `objection` is empty if it holds. The `overlay` shows one move's pictures, laid over each
    other as it would have them.
    """

    name: str
    misses_px: Array  # one for each move
    focal_px: float
    objection: str = ""
    overlay: Array | None = None

    @property
    def miss_px(self) -> float:
        """RMS, or NaN with no moves."""
        return float(np.sqrt(np.mean(self.misses_px**2))) if len(self.misses_px) else np.nan

    @property
    def miss_deg(self) -> float:
        return float(np.degrees(np.arctan(self.miss_px / self.focal_px)))

    def __str__(self) -> str:
        verdict = f"fails: {self.objection}" if self.objection else "holds"
        if not len(self.misses_px):
            return f"{self.name} {verdict}"
        misses = f"{self.miss_px:.1f} px, or {self.miss_deg:.2f} degrees"
        return f"{self.name} misses {len(self.misses_px)} moves by {misses}, and {verdict}"


@dataclass(frozen=True)
class Regard:
    """The field of view and the total field of regard, across and up, and their areas' ratio."""

    view_deg: tuple[float, float]
    regard_deg: tuple[float, float]
    ratio: float


@dataclass(frozen=True, eq=False)
class Scene:
    """Points of the base frame, their BGR colours, and the poses that they were seen from."""

    landmarks: Array
    colours: Array
    T_base_cameras: Array


@dataclass(frozen=True, eq=False)
class Panorama:
    """The mosaic as pictures on one grid: BGR colour, and two maps that run from 0 to 1."""

    colour: Array
    uncertainty: Array
    motion: Array
    seen: Array
    grid: Grid
    scene: Scene | None = None  # an arm's landmarks, or what a depth camera has seen


@dataclass(frozen=True, eq=False)
class Coverage:
    """A coarse map for exploring: the views so far, and how firmly each is placed."""

    postures: Array  # (views, servos)
    R_world_camera: Array  # (views, 3, 3)
    pose_by_parameters: Array  # (views, 3, parameters): how a pose follows the lens and alpha
    pose_covariances: Array  # (views, 3, 3), given those
    textures: Array  # (views, rows, columns), from 0 to 1
    fixations: int = 0  # learned from, since the mosaic was begun
    failures: int = 0  # frames in a row that taught nothing
    problem: str = ""  # the verdict on the last of those
    linked: int = 0  # views that hold a link
    repeat_rad: float = inf  # how near a pattern has lately been seen to repeat itself
    frames: int = 0  # seen at rest, learned from or not
    cause: str = ""  # of a calibration that stalls, if the pictures show it
    revisit: Array = field(default_factory=lambda: np.zeros(0))  # a posture to look at next
    discarded: int = 0  # of the fixations, for having been taken while the base moved
    motions: Array = field(default_factory=lambda: np.zeros((0, 1, 1)))  # as `textures`

    def fields(self) -> dict[str, Any]:
        return dict(vars(self))
