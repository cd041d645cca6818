"""The learner: pictures and set-points in, aim out. It needs no ROS."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.model import Belief, LocatedFrame, Model
from learn_to_look.estimation.planar.belief import Features, linear_features
from learn_to_look.estimation.planar.model import PlanarModel
from learn_to_look.estimation.results import (
    Camera,
    Coverage,
    Fixation,
    Gaze,
    Panorama,
    Quantity,
    Regard,
)
from learn_to_look.estimation.spherical.model import SphericalModel
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.planning import planner_for
from learn_to_look.planning.limits import checked_limits
from learn_to_look.planning.planner import Planner, Progress
from learn_to_look.planning.targets import Aim, Target
from learn_to_look.settings import Settings, TableOne
from learn_to_look.storage import calibration

MODELS = ("spherical", "planar")

_PLACEHOLDER_SIZE = (640, 480)  # for the belief, until the first frame


class Learner:
    """Learns how two servos move a camera's gaze. Synchronous and, for a seed, deterministic.

    Set-points are in the servos' own unit. `limits` holds (low, high) for each servo, and only
    bounds the moves. Zeros in `mask` mark what is fixed in the picture, such as a clock or an arm.
    `features` is the planar model's phi(a).
    """

    def __init__(
        self,
        model: str = "spherical",
        limits: ArrayLike = ((0, 1), (0, 1)),
        seed: int = 0,
        settings: Settings | None = None,
        mask: Array | None = None,
        features: Features | None = None,
    ) -> None:
        self.model, self.settings = model, settings or Settings()
        if model not in MODELS:
            raise ValueError(f"model must be one of {MODELS}, not {model!r}")
        if model == "planar" and self.settings.exploration == "information":
            raise ValueError("the planar model explores by Brownian motion only")
        if model != "planar" and features:
            raise ValueError("features belong to the planar model")
        self._limits, self.mask = checked_limits(limits), mask
        self._features, self._rng = features, np.random.default_rng(seed)
        self.size: tuple[int, int] | None = None  # of the frames: width, height
        self.fixations = 0  # learned from
        self._view: View | None = None  # the last at rest
        self._target: Target | None = None
        self._moves = 0  # made for that target and observed
        self._begin(_PLACEHOLDER_SIZE, self._limits)

    # The paper's five steps: 1 choose and look, 2 and 3 locate, 4 learn, 5 repeat.

    def next_posture(self, goal: str = "calibrate") -> Array:
        """Step 1: the set-points to try next, to "calibrate" or to fill in the "mosaic"."""
        trail = self.gaze.trail if self.gaze else None
        policy = self.settings.exploration
        return self._planner.next_posture(self.coverage, trail, self._rng, policy, goal)

    def observe(self, frame: Array, posture: ArrayLike, learn: bool = True) -> Fixation:
        """Takes a uint8 frame, grey or BGR, that was exposed at rest at a posture."""
        sighting = self.locate(View.of(frame), self._trail_to(posture))
        return self.learn(sighting) if learn else sighting.fixation

    def locate(self, view: View, trail: Array, slack: ArrayLike = (0, 0)) -> LocatedFrame[Any]:
        """Steps 2 and 3: tau* = argmax g(tau), and the gaze moves by it. No calibration changes.

        `slack` is one sigma of the posture, for a frame that was taken in motion.
        """
        if self.size is None:
            self.size = view.size
            self._begin(view.size, self._limits)
        if view.size != self.size:
            raise ValueError(
                "this calibration is for frames of {}x{}, not {}x{}".format(*self.size, *view.size)
            )
        masked = view if view.mask is self._mask else View(view.picture, view.size, self._mask)
        located = self._model.locate(masked, np.array(trail, float), np.asarray(slack, float))
        self._view = masked if located.at_rest else self._view
        return located

    def learn(self, sighting: LocatedFrame[Any]) -> Fixation:
        """Step 4: updates p(alpha) and p(lambda) given tau*, if the frame can be trusted."""
        if sighting.at_rest:
            self._model.adapt_to_changes(sighting)
        if not (sighting.at_rest and self._model.accepts(sighting)):
            return sighting.fixation
        self._model.update_alpha(sighting)
        self._model.update_mosaic(sighting)
        self.fixations += 1
        return replace(sighting.fixation, learned=True)

    # Aiming

    def aim_at_pixel(self, u: float, v: float) -> Aim:
        """The posture that brings a pixel of the last frame to the middle."""
        return self._aim(Target.at_pixel(self.belief, self._view, self._last_gaze(), (u, v)))

    def aim_at_direction(self, direction: ArrayLike) -> Aim:
        """The posture that looks along a vector of the base frame: x forward, y left, z up."""
        return self._aim(Target.along(direction))

    def find_target(self) -> Array | None:
        """The pixel at which the last frame shows the last target. None if it cannot be found."""
        if self._target is None or self._view is None:
            raise ValueError("nothing has been aimed at and observed yet")
        return self._planner.find(self._target, self._view, self._last_gaze())

    def correct(self) -> Aim | None:
        """After a move and its frame: one more move that removes the miss, if that can be seen."""
        if (pixel := self.find_target()) is None:
            return None
        assert self._target and self._view
        self._moves += 1
        return self._planner.correct(
            self._target, self._view, self._last_gaze(), pixel, self._moves
        )

    def predicted_view(self, posture: ArrayLike) -> Array:
        """The small BGR picture expected at a posture, before the head moves there."""
        gaze = self.belief.follow(self._last_gaze(), self._trail_to(posture)[-1])
        return self._model.predicted_view(gaze)

    # What it knows

    @property
    def belief(self) -> Belief:
        return self._model.belief

    @property
    def coverage(self) -> Coverage:
        return self._model.coverage

    @property
    def gaze(self) -> Gaze | None:
        """That of the last frame taken at rest."""
        return self._model.gaze

    @property
    def camera(self) -> Camera | None:
        """The lens. None for the planar model, and before the first frame."""
        return self.belief.camera if self.size else None

    @property
    def calibrated(self) -> bool:
        """Whether there is reason to trust the aim."""
        return self.belief.calibrated

    @property
    def verified(self) -> bool:
        """False after loading or a change, until frames have confirmed the model."""
        return self._model.verified

    @property
    def alarmed(self) -> bool:
        """Whether a lasting surprise has been noticed and not yet recovered from."""
        return self._model.alarmed

    @property
    def changes(self) -> int:
        """How many lasting changes of the head or the room have been acted on."""
        return self._model.changes

    @property
    def status(self) -> str:
        """How things stand, in a sentence."""
        if self.alarmed:
            return "the head or the room has changed: relearning, unless learning is frozen"
        state = "calibrated" if self.calibrated else "not calibrated yet"
        if self.calibrated and not self.verified:
            state += ", but not yet confirmed by the pictures"
        trouble = self.coverage.trouble
        return f"{state}; {trouble}" if trouble else state

    def progress(self, accuracy_rad: float = 0.0) -> Progress:
        """The predicted miss against an accuracy. 0 asks for about what the servos allow."""
        return self._planner.progress(self.coverage, accuracy_rad)

    def miss_map(self, n: int = 21) -> tuple[Array, Array]:
        """Postures (n, n, 2), and the expected RMS miss in radians of a look from each."""
        return self._planner.miss_map(self.coverage, n)

    def field_of_regard(self) -> Regard | None:
        return self._planner.field_of_regard()

    def summary(self) -> list[Quantity]:
        """The lens and the servos in physical units."""
        return self._model.summary()

    def panorama(self) -> Panorama:
        return self.painter()()

    def painter(self) -> Callable[[], Panorama]:
        """A function that paints the mosaic as it is now, at any time and on any thread."""
        return self._model.painter()

    # What it is told

    @property
    def limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        (low0, high0), (low1, high1) = self._limits.tolist()
        return (low0, high0), (low1, high1)

    @limits.setter
    def limits(self, limits: ArrayLike) -> None:
        self._limits = checked_limits(limits)

    @property
    def mask(self) -> Array | None:
        return self._mask

    @mask.setter
    def mask(self, mask: Array | None) -> None:
        if mask is not None and (np.ndim(mask) != 2 or not np.any(mask)):
            raise ValueError("a mask must be a grey picture that is not zero everywhere")
        self._mask = None if mask is None else (np.asarray(mask) != 0).astype(np.uint8)

    # Keeping

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, atomically, and keeps the one before it as `<name>.previous`."""
        calibration.write(path, self.snapshot())

    def snapshot(self) -> dict[str, Any]:
        """What `save` writes. Later learning does not change it."""
        gaze = vars(self.gaze) if self.gaze else {}
        return {
            "model": self.model,
            "size": self.size or (0, 0),
            "limits": self._limits,
            "first_limits": self._first_limits,
            "settings": json.dumps(asdict(self.settings)),
            "random_state": json.dumps(self._rng.bit_generator.state),
            "fixations": self.fixations,
            "own_features": self._features is not None,
            **({} if self._mask is None else {"mask": self._mask}),
            **{f"belief_{name}": value for name, value in self.belief.fields().items()},
            **{f"gaze_{name}": value for name, value in gaze.items()},
            **self._model.state(),
        }

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        features: Features | None = None,
        settings: Settings | None = None,
    ) -> Learner:
        """Opens a saved learner. It needs its own `features` again; `settings` replace its own."""
        stored = calibration.read(path)
        if stored.get("own_features", False) != (features is not None):
            raise calibration.CalibrationError(f"{path} was learned with other features")
        try:
            own = json.loads(str(stored["settings"]))
            settings = settings or Settings(**{**own, "table_one": TableOne(**own["table_one"])})
            learner = cls(
                str(stored["model"]), stored["limits"], 0, settings, stored.get("mask"), features
            )
            learner._restore(stored)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise calibration.CalibrationError(f"{path} is damaged: {error!r}") from error
        return learner

    def _restore(self, stored: Mapping[str, Array]) -> None:
        self._rng.bit_generator.state = json.loads(str(stored["random_state"]))
        width, height = stored["size"].tolist()
        if width:
            self.size, self.fixations = (width, height), int(stored["fixations"])
            self._begin(self.size, stored["first_limits"])
            self._model.restore(_section(stored, "belief_"), stored)
        if gaze := _section(stored, "gaze_"):
            self._model.gaze = Gaze(**{**gaze, "registered": bool(gaze["registered"])})

    def _begin(self, size: tuple[int, int], limits: Array) -> None:
        """The first limits give the priors their scale, since the set-points' unit is unknown."""
        self._first_limits = limits
        self._model: Model[Any] = (
            PlanarModel(self.settings.table_one, self._features or linear_features, size, limits)
            if self.model == "planar"
            else SphericalModel(self.settings, size, limits)
        )

    @property
    def _planner(self) -> Planner[Belief]:
        return planner_for(self.belief, self._limits)

    def _aim(self, target: Target) -> Aim:
        self._target, self._moves = target, 0
        return self._planner.aim(self._last_gaze(), target)

    def _trail_to(self, posture: ArrayLike) -> Array:
        set_points = np.asarray(posture, float)
        if set_points.shape != (2,) or not np.isfinite(set_points).all():
            raise ValueError(f"a posture must be two finite set-points, not {posture!r}")
        return extend_trail(self.gaze.trail if self.gaze else None, set_points)

    def _last_gaze(self) -> Gaze:
        if self.gaze is None:
            raise ValueError("no frame has been observed yet")
        return self.gaze


def _section(stored: Mapping[str, Array], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}
