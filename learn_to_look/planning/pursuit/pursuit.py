"""From detections to the joints' trajectories."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.model import Belief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning import planner_for
from learn_to_look.planning.eyes_first import eased
from learn_to_look.planning.pursuit.steering import steer
from learn_to_look.planning.pursuit.tracking import LOST_S, Tracker
from learn_to_look.planning.spherical.search import Clue
from learn_to_look.planning.targets import Target
from learn_to_look.timing.joints import JointHistory
from learn_to_look.timing.ramps import ACCELERATION_RAD_S2, STEP_S, Caps, Takeover
from learn_to_look.timing.stamps import StampOffset
from learn_to_look.timing.trajectory import Trajectory

# What the head's model gets wrong shows in a detection as a copy of the head's own motion. So a
# detection counts for less while the head jerks, or the loop would chase that copy.
_LOOKING_BACK_S = 0.06 * np.arange(5)  # the moments at which that motion is judged
_SHARE_OF_BEND = 0.35  # of how far the head has left a straight line, that may be such a copy
_SHARE_OF_BACKLASH = 0.2  # the same, of the gears' play that it is believed to have crossed
_SACCADE_RAD = 0.05  # if timing may cause this error, only what it cannot explain is believed
_TELLING_SPACING_S = 0.07  # of the detections that show a wrong offset: a tenth of its swing

_COASTING_S = 0.24, 0.36  # after a detection, by the stream's rate; then it brakes
_SETTLING_S, _CENTRED_RAD = 0.7, 0.001  # a target that has stopped is centred so well for so long
_CREEPING_S, _CREPT_RAD = 3.0, 0.002  # and then less well, since it may yet creep to its rest
_NEW_PLAN_S = 0.05  # so a stream of 30 Hz that holds no surprise is planned for at 15 Hz
_SURPRISE_SIGMAS = 3.0  # of a detection: looking ahead magnifies its noise about so much
_AHEAD_S = 0.1
_SAME_RAD = 3e-4  # a fifth of a fine servo's tick


class Pursuit:
    """Follows one target. Tell it what is seen, and send each `plan` to the joints.

    Times are seconds on one clock, and set-points are nominal radians. The speed cap is one for
    all joints, or one for each. A target within `dead_zone_rad` of a resting head does not start
    it. `joints` and `stamps` hold what has been learned of the head's timing; another pursuit may
    go on with them.
    """

    def __init__(
        self,
        belief: Belief,
        limits: ArrayLike,
        max_speed_rad_s: ArrayLike = 2.0,
        dead_zone_rad: float = 0.01,
        joints: JointHistory | None = None,
        stamps: StampOffset | None = None,
        max_acceleration_rad_s2: float = ACCELERATION_RAD_S2,
    ) -> None:
        for name, cap in (
            ("max_speed_rad_s", max_speed_rad_s),
            ("max_acceleration_rad_s2", max_acceleration_rad_s2),
        ):
            if not (np.isfinite(cap) & np.greater(cap, 0)).all():
                raise ValueError(f"{name} must be positive, not {cap!r}")
        self.max_speed_rad_s = max_speed_rad_s
        self._max_acceleration_rad_s2 = max_acceleration_rad_s2
        self._dead_zone_rad = dead_zone_rad
        self.joints = JointHistory() if joints is None else joints
        self.stamps = stamps or StampOffset()
        self._tracker = Tracker()
        self._has_news = False
        self._is_pursuing = False
        self._pursued_s = -math.inf
        self._planned: tuple[float, Trajectory] | None = None  # when, and for which path
        self._centred: tuple[float, Array] | None = None
        self._planner = planner_for(belief, limits)
        self.use(belief, limits)

    def use(self, belief: Belief, limits: ArrayLike) -> None:
        """Goes on with a newer calibration, or within other limits."""
        if not belief.calibrated:
            raise ValueError("the head is not calibrated yet")
        if not (self._planner.belief is belief and np.array_equal(self._planner.limits, limits)):
            self._planner = planner_for(belief, limits)
        self.joints.half_backlash = self._planner.half_backlash

    @property
    def wanted(self) -> Array:
        """The posture within the limits that would have centred the target where last seen."""
        assert self._centred is not None
        return self._centred[1]

    @property
    def speeds(self) -> Array | float:
        """How fast the joints must turn to stay on the target, in rad/s."""
        return self._tracker.speeds

    @property
    def interval_s(self) -> float:
        """Between the detections."""
        return self._tracker.interval_s

    def clue(self) -> Clue:
        """Returns where the target was last seen, and where it was going."""
        assert self._centred is not None
        time_s, shafts = self._centred
        belief = self._planner.belief
        gazes = map(self._planner.gaze_at, (shafts, shafts + _AHEAD_S * self.speeds))
        last, ahead = (belief.direction(gaze, belief.middle) for gaze in gazes)
        return Clue(time_s, last, ahead, _AHEAD_S)

    def note_joints(self, time_s: float, positions: ArrayLike) -> None:
        """What the joints report. If they report nothing, give their first set-points once."""
        angles = np.array(positions, float)
        if angles.shape != (len(self._planner.limits),) or not np.isfinite([time_s, *angles]).all():
            raise ValueError(f"give a time and a position for each joint, not {time_s, positions}")
        self.joints.report(time_s, angles)

    def see_pixel(self, u: float, v: float, time_s: float, depth_m: float = 0.0) -> None:
        """A detection in the frame that was exposed at about that time."""
        self._check(time_s)
        stamps = self.stamps
        tracker = self._tracker
        exposed_s = time_s + stamps.offset_s
        lately_s = exposed_s - _LOOKING_BACK_S
        history = self.joints.shafts(np.r_[lately_s, time_s + stamps.candidates_s])
        lately, candidates = np.split(history, [len(lately_s)])
        shafts = lately[0]
        motors = self.joints.motors(lately_s)

        target = self._planner.target_from(shafts, (u, v), depth_m)
        angles = self._centring(target, shafts, exposed_s)
        # The offset's error is the same in each detection and never averages out: its worst counts.
        carried = (stamps.candidates_s - stamps.offset_s)[:, None] * tracker.speeds
        mistimed = np.abs(candidates - shafts - carried)[stamps.plausible].max(axis=0)
        variances = (
            mistimed**2
            + (_SHARE_OF_BEND * np.abs(np.diff(motors, 2, axis=0)).max(axis=0)) ** 2
            + (_SHARE_OF_BACKLASH * np.ptp(motors - lately, axis=0)) ** 2
        )
        credible = tracker.nearest_expected(exposed_s, angles, mistimed * (mistimed > _SACCADE_RAD))
        self._has_news |= (taken := tracker.measure(exposed_s, credible, variances))
        if taken and tracker.remember(time_s, candidates + angles - shafts):
            stamps.note(tracker.roughness(_TELLING_SPACING_S), tracker.noise_variance)
            tracker.note_noise(tracker.roughness()[stamps.best])

    def see(self, target: Target, time_s: float) -> None:
        """Where the target was in the base frame at that time."""
        self._check(time_s)
        angles = self._centring(target, self.joints.shafts(np.array([time_s]))[0], time_s)
        self._has_news |= (taken := self._tracker.measure(time_s, angles, np.zeros_like(angles)))
        if taken and self._tracker.remember(time_s, angles):
            self._tracker.note_noise(self._tracker.roughness())

    def take_over(self) -> None:
        """Says that the head is on its way to this target already: the dead zone does not hold."""
        self._is_pursuing = True

    def plan(self, now_s: float) -> Trajectory | None:
        """What the joints should do from now on, or None if they should go on as they were told.

        It starts at the present set-points and ends at rest, so nothing more need be sent if the
        detections end.
        """
        tracker = self._tracker
        joints = self.joints
        has_news = self._has_news
        self._has_news = False
        if not has_news:
            return None
        coasting_s = min(max(2 * tracker.interval_s, _COASTING_S[0]), _COASTING_S[1])
        acting_s = now_s + joints.lag_s
        times_s = acting_s + STEP_S * np.arange(round(coasting_s / STEP_S) + 1)
        if self._is_as_planned(now_s):
            return None
        standing, heading = joints.shafts(np.array([acting_s, now_s + LOST_S]))
        place = tracker.resting_place()
        if not self._should_move(place, heading, now_s):
            return None
        path = tracker.predict(times_s) if place is None else np.tile(place, (len(times_s), 1))
        at_rest = place is not None or not tracker.may_move
        joints.learn_lag()
        caps = Caps(np.asarray(self.max_speed_rad_s, float), self._max_acceleration_rad_s2)
        start = Takeover.of(joints.commanded or joints.reported, now_s)
        trajectory = steer(start, standing, path, self._planner, caps, at_rest)
        if joints.commanded:
            told = joints.commanded.at(np.r_[trajectory.times_s[:-1], math.inf])
            if np.abs(told - trajectory.postures).max() < _SAME_RAD:
                return None
        joints.command(trajectory)
        self._planned = now_s, Trajectory(times_s, path)
        return trajectory

    def _is_as_planned(self, now_s: float) -> bool:
        """Whether a plan that is still new has the target where it now seems to be going."""
        if not self._planned or not 0 <= now_s - self._planned[0] < _NEW_PLAN_S:
            return False
        path = self._planned[1]
        gap_rad = np.abs(self._tracker.predict(path.times_s[2:3])[0] - path.postures[2]).max()
        return bool(
            gap_rad < _SURPRISE_SIGMAS * max(_CENTRED_RAD, self._tracker.noise_variance**0.5)
        )

    def _centring(self, target: Target, shafts: Array, time_s: float) -> Array:
        """From the last answer, not from the head: spare joints would chase their own motion."""
        if not (self._centred and abs(time_s - self._centred[0]) < LOST_S):
            self._centred = time_s, shafts
        then_s, near = self._centred
        self._centred = time_s, eased(self._planner, target, near, time_s - then_s)
        return self._centred[1]

    def _should_move(self, place: Array | None, heading: Array, now_s: float) -> bool:
        """The dead zone holds for a head that has come to rest on the target."""
        tracker = self._tracker
        if place is None:
            self._pursued_s = now_s if self._is_pursuing else self._pursued_s
            far = tracker.has_left(heading, self._dead_zone_rad)
        else:
            self._is_pursuing &= now_s - self._pursued_s < _SETTLING_S
            waking_rad = self._dead_zone_rad + tracker.resting_margin_rad
            radius_rad = max(_CENTRED_RAD, 0.0 if self._is_pursuing else waking_rad)
            off_rad = np.abs(place - heading).max()
            noise_rad = tracker.noise_variance**0.5
            if off_rad < max(radius_rad, noise_rad / 2):
                is_creeping = now_s - self._pursued_s < _CREEPING_S
                clear_rad = max(_CREPT_RAD, noise_rad, tracker.resting_margin_rad)
                return is_creeping and off_rad > clear_rad
            far = not self._is_pursuing
        if far:
            self._is_pursuing = True
            self._pursued_s = now_s
        return self._is_pursuing

    def _check(self, time_s: float) -> None:
        if not self.joints:
            raise ValueError("the head's posture is unknown: call note_joints first")
        if not math.isfinite(time_s):
            raise ValueError(f"time_s must be finite, not {time_s}")
