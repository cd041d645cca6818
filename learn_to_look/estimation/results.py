"""The results that the models report, and that users of the Python interface get back.

alpha is the paper's name for the motors' parameters, and tau for the picture's motion in one move.
Pixels are those of the full frame, unless a field says otherwise.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import Any

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.sphere import Grid


class Quality(Enum):
    """The verdict on a frame, whose value is a sentence. Only a good frame is learned from."""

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

    Attributes:
        trail: The postures that led here, (rows, servos), with the present one last. They tell on
            which side of its backlash each gear rests.
        pose: Three numbers in the model's own coordinates: the rotation vector of R_world_camera,
            or the picture's place (x, y, 0) on the planar mosaic, in that mosaic's pixels.
        covariance: The 3x3 covariance of the pose, in its units squared.
        registered: Whether the pose was measured from the picture. If not, it rests on the motor
            model alone.
    """

    trail: Array
    pose: Array
    covariance: Array
    registered: bool = False

    @property
    def posture(self) -> Array:
        """The set-points of all servos in this frame."""
        posture: Array = self.trail[-1]
        return posture


@dataclass(frozen=True, eq=False)
class Transform:
    """A transform tau from the previous frame to this one, with the three terms of g(tau).

    The terms are log probabilities up to a constant, so higher is better. An arm's model scores
    only the first, and leaves the other two at zero.

    Attributes:
        rotation: The camera's turn, as a rotation vector in its optical frame, in radians. It is
            zero for the planar model.
        shift_px: The (x, y) by which the picture's content moves, so it is opposite to the gaze's
            motion.
        motion_match: How well tau agrees with the motor model: minus half the squared Mahalanobis
            distance from its prediction.
        image_match: How well the picture agrees with the mosaic there: minus half the sum of the
            pixels' squared residuals, each over its variance.
        uncertainty_penalty: Minus half the sum of the logarithms of those variances. It keeps a
            part of the mosaic that is unknown from matching every picture.
    """

    rotation: Array
    shift_px: Array
    motion_match: float
    image_match: float
    uncertainty_penalty: float

    @property
    def g(self) -> float:
        """The paper's objective, which tau* maximises: the sum of the three terms."""
        return self.motion_match + self.image_match + self.uncertainty_penalty


@dataclass(frozen=True, eq=False)
class Fixation:
    """What one frame showed.

    Attributes:
        quality: The verdict on the frame.
        gaze: Where the camera looked.
        intended: tau as the motor model predicted it.
        inferred: tau*, as the picture showed it. If the picture could not be placed, it follows
            the prediction.
        covariance: The 3x3 covariance of tau*, in square radians, or in square pixels for the
            planar model.
        reconstruction: The first term of the sequential free energy, in nats: the expected
            negative log likelihood of the picture. It is zero for an arm.
        divergence: The second term, in nats: the KL divergence of the posterior from the prior.
        learned: Whether the model was updated with this frame.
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
        """Whether the frame's quality is good."""
        return self.quality is Quality.GOOD

    @property
    def reason(self) -> str:
        """The verdict on the frame, as a sentence."""
        return str(self.quality.value)

    @property
    def surprise(self) -> float:
        """The free energy of the frame, in nats."""
        return self.reconstruction + self.divergence


@dataclass(frozen=True)
class Quantity:
    """A learned quantity, for people to read.

    Attributes:
        name: What it is.
        value: Its posterior mean.
        sigma: Its posterior standard deviation, or NaN if it has none.
        unit: The unit of both, such as "px" or "deg".
    """

    name: str
    value: float
    sigma: float
    unit: str


@dataclass(frozen=True)
class Finding:
    """A mistake in the set-up that the pictures show.

    Attributes:
        sentence: What is wrong, and how to fix it.
        can_export: Whether corrected origins make the URDF right all the same.
    """

    sentence: str
    can_export: bool


@dataclass(frozen=True, eq=False)
class Check:
    """How well a calibration or a URDF has predicted some moves.

    Attributes:
        name: What was checked.
        misses_px: For each move, how far the picture was from the prediction. It is empty if too
            few pictures matched.
        focal_px: The focal length that turns those misses into angles.
        objection: Why the check fails, or "" if it holds.
        overlay: The two pictures of one move, laid over each other as predicted, if any. The later
            is in red and the earlier in cyan, so a miss shows as coloured fringes.
    """

    name: str
    misses_px: Array
    focal_px: float
    objection: str = ""
    overlay: Array | None = None

    @property
    def miss_px(self) -> float:
        """The RMS of the misses, or NaN if there are no moves."""
        return float(np.sqrt(np.mean(self.misses_px**2))) if len(self.misses_px) else np.nan

    @property
    def miss_deg(self) -> float:
        """The RMS miss as an angle, at the middle of the picture."""
        return float(np.degrees(np.arctan(self.miss_px / self.focal_px)))

    def __str__(self) -> str:
        verdict = f"fails: {self.objection}" if self.objection else "holds"
        if not len(self.misses_px):
            return f"{self.name} {verdict}"
        misses = f"{self.miss_px:.1f} px, or {self.miss_deg:.2f} degrees"
        return f"{self.name} misses {len(self.misses_px)} moves by {misses}, and {verdict}"


@dataclass(frozen=True)
class Regard:
    """The field of view, and the field of regard: all that the head can turn to see.

    Attributes:
        view_deg: The horizontal and the vertical angle that one picture spans.
        regard_deg: The same two angles with the joints' travel added, up to 360.
        ratio: The solid angle of the field of regard, over that of the field of view.
    """

    view_deg: tuple[float, float]
    regard_deg: tuple[float, float]
    ratio: float


@dataclass(frozen=True, eq=False)
class Scene:
    """The points in 3D that have been seen, and the poses that they were seen from.

    Attributes:
        landmarks: The points, (n, 3), in metres in the base frame.
        colours: Their BGR colours, (n, 3).
        T_base_cameras: The poses of the camera's optical frame, (views, 4, 4).
    """

    landmarks: Array
    colours: Array
    T_base_cameras: Array


@dataclass(frozen=True, eq=False)
class Panorama:
    """The mosaic, as pictures of one size.

    Attributes:
        colour: The scene in BGR, (rows, columns, 3).
        uncertainty: Each pixel's sigma as a share of an unseen pixel's, from 0 to 1.
        motion: How much the scene changes at each pixel, from 0 to 1. Only the spherical model of
            a head measures it, and the others give 0.
        seen: Whether any picture has shown each pixel.
        grid: The direction in the base frame that each pixel stands for.
        scene: An arm's landmarks, or what a depth camera has seen. It is None without either.
    """

    colour: Array
    uncertainty: Array
    motion: Array
    seen: Array
    grid: Grid
    scene: Scene | None = None


@dataclass(frozen=True, eq=False)
class Coverage:
    """A coarse map for exploring: the views so far, how firmly each is placed, and the progress.

    The planar model leaves all arrays empty, and an arm's fills only the first two.

    Attributes:
        postures: Each view's set-points, (views, servos).
        R_world_camera: Each view's orientation, (views, 3, 3).
        pose_by_parameters: The Jacobian of each orientation by the lens and alpha,
            (views, 3, parameters).
        pose_covariances: The covariance of each orientation given those parameters, (views, 3, 3).
        textures: The textured share of each cell of each view, (views, rows, columns), from 0 to 1.
        fixations: How many frames have been learned from since the mosaic was begun.
        failures: How many of the latest frames in a row taught nothing.
        problem: The verdict on the last of those, or "".
        linked: How many views have a link to another.
        repeat_rad: The least angle at which a pattern has recently been seen to repeat itself.
        frames: How many frames have been seen at rest, learned from or not.
        cause: Why the calibration stalls, if the pictures show it, or "".
        revisit: A posture to look at next, or an empty array.
        discarded: How many of the fixations were dropped because the base had moved.
        motions: The share of each cell in which something moved, laid out as `textures`.
    """

    postures: Array
    R_world_camera: Array
    pose_by_parameters: Array
    pose_covariances: Array
    textures: Array
    fixations: int = 0
    failures: int = 0
    problem: str = ""
    linked: int = 0
    repeat_rad: float = inf
    frames: int = 0
    cause: str = ""
    revisit: Array = field(default_factory=lambda: np.zeros(0))
    discarded: int = 0
    motions: Array = field(default_factory=lambda: np.zeros((0, 1, 1)))

    def fields(self) -> dict[str, Any]:
        """Returns the attributes by their names."""
        return dict(vars(self))
