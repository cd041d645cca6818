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
_SHARE_OF_BACKLASH = 0.2  # the same, of the backlash that it is believed to have crossed
_SACCADE_RAD = 0.05  # if timing may cause this error, only what it cannot explain is believed
_OFFSET_SPACING_S = 0.07  # of the detections that show a wrong offset: a tenth of its swing

# After a detection, the head goes on for two of the stream's intervals, within these, and brakes:
_MIN_COASTING_S = 0.24
_MAX_COASTING_S = 0.36
# A target that has stopped is centred so well for so long:
_CENTRED_RAD = 0.001
_SETTLING_S = 0.7
# After that it is centred less well, since it may yet creep to its rest:
_CREPT_RAD = 0.002
_CREEPING_S = 3.0

_NEW_PLAN_S = 0.05  # so a stream of 30 Hz that holds no surprise is planned for at 15 Hz
_SURPRISE_SIGMAS = 1.0  # of a detection; at 1.5, the skipped plans made the miss up to 9% larger
_AHEAD_S = 0.1  # how far a clue looks ahead
_SAME_RAD = 3e-4  # a fifth of a fine servo's tick


class Pursuit:
    """Follows one moving target.

    Give it the joints' positions with `note_joints` and detections with `see_pixel` or `see`, and
    send each `plan` to the joints. Times are seconds on one clock, and set-points are nominal
    radians.

    Attributes:
        max_speed_rad_s: The speed cap, which may be changed between plans.
        joints, stamps: What has been learned of the head's timing.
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
        """Creates a pursuit that has no target yet.

        Args:
            belief: A calibrated learner's `belief`.
            limits: (low, high) for each joint.
            max_speed_rad_s: One cap for all joints, or one for each.
            dead_zone_rad: A target this near the gaze of a resting head does not start it.
            joints, stamps: Those of an earlier pursuit, to go on with what that has learned.
            max_acceleration_rad_s2: The cap on any joint's acceleration.

        Raises ValueError if a cap is not positive and finite, or the belief is not calibrated.
        """
        _check_cap("max_speed_rad_s", max_speed_rad_s)
        _check_cap("max_acceleration_rad_s2", max_acceleration_rad_s2)
        self.max_speed_rad_s = max_speed_rad_s
        self._max_acceleration_rad_s2 = max_acceleration_rad_s2
        self._dead_zone_rad = dead_zone_rad
        self.joints = JointHistory() if joints is None else joints
        self.stamps = stamps or StampOffset()
        self._tracker = Tracker()
        self._has_new_detection = False
        self._is_pursuing = False
        self._pursued_s = -math.inf
        self._planned: tuple[float, Trajectory] | None = None  # when, and for which path
        self._centred: tuple[float, Array] | None = None  # when last seen, and the shafts for it
        self._planner = planner_for(belief, limits)
        self.use(belief, limits)

    def use(self, belief: Belief, limits: ArrayLike) -> None:
        """Goes on with a newer belief, or other limits. Raises ValueError if not calibrated."""
        if not belief.calibrated:
            raise ValueError("the head is not calibrated yet")
        if not (self._planner.belief is belief and np.array_equal(self._planner.limits, limits)):
            self._planner = planner_for(belief, limits)
        self.joints.half_backlash = self._planner.half_backlash

    @property
    def wanted(self) -> Array:
        """The posture within the limits that would have centred the target where last seen.

        It is only defined after a first detection.
        """
        assert self._centred is not None
        return self._centred[1]

    @property
    def speeds(self) -> Array | float:
        """How fast the joints must turn to stay on the target, in rad/s. 0 before a detection."""
        return self._tracker.speeds

    @property
    def interval_s(self) -> float:
        """The time between the last two detections of the target. 0 until there are two."""
        return self._tracker.interval_s

    def clue(self) -> Clue:
        """Returns where the target was last seen and was going, for a search to start from.

        Call it only after a first detection.
        """
        assert self._centred is not None
        time_s, shafts = self._centred
        belief = self._planner.belief
        last = belief.direction(self._planner.gaze_at(shafts), belief.middle)
        shafts_ahead = shafts + _AHEAD_S * self.speeds
        ahead = belief.direction(self._planner.gaze_at(shafts_ahead), belief.middle)
        return Clue(time_s, last, ahead, _AHEAD_S)

    def note_joints(self, time_s: float, positions: ArrayLike) -> None:
        """Records the positions that the joints report at a time.

        If they report nothing, give their first set-points once. Raises ValueError unless the time
        is finite and there is a finite position for each joint.
        """
        angles = np.array(positions, float)
        if angles.shape != (len(self._planner.limits),) or not np.isfinite([time_s, *angles]).all():
            raise ValueError(f"give a time and a position for each joint, not {time_s, positions}")
        self.joints.report(time_s, angles)

    def see_pixel(self, u: float, v: float, time_s: float, depth_m: float = 0.0) -> None:
        """Records a detection at pixel (u, v) of the frame that was exposed at about `time_s`.

        `depth_m` is along the optical axis, or 0 if unknown. Raises ValueError before the first
        `note_joints`, for a pixel outside the frame, and for an invalid time or depth.
        """
        self._check_detection(time_s)
        stamps = self.stamps
        tracker = self._tracker
        exposed_s = time_s + stamps.offset_s
        recent_s = exposed_s - _LOOKING_BACK_S
        # One look-up gives the shafts' recent path, and their places under each candidate offset.
        history = self.joints.shafts(np.r_[recent_s, time_s + stamps.candidates_s])
        recent_shafts, candidates = np.split(history, [len(recent_s)])
        shafts = recent_shafts[0]
        recent_motors = self.joints.motors(recent_s)

        target = self._planner.target_from(shafts, (u, v), depth_m)
        angles = self._centring(target, shafts, exposed_s)
        # The offset's error is the same in each detection and never averages out: its worst counts.
        target_motion = (stamps.candidates_s - stamps.offset_s)[:, None] * tracker.speeds
        timing_rad = np.abs(candidates - shafts - target_motion)[stamps.plausible].max(axis=0)
        bend_rad = _SHARE_OF_BEND * np.abs(np.diff(recent_motors, 2, axis=0)).max(axis=0)
        backlash_rad = _SHARE_OF_BACKLASH * np.ptp(recent_motors - recent_shafts, axis=0)
        variances = timing_rad**2 + bend_rad**2 + backlash_rad**2
        reach_rad = np.where(timing_rad > _SACCADE_RAD, timing_rad, 0.0)
        credible = tracker.nearest_expected(exposed_s, angles, reach_rad)
        if not tracker.measure(exposed_s, credible, variances):
            return
        self._has_new_detection = True
        if tracker.remember(time_s, candidates + angles - shafts):
            stamps.note(tracker.roughness(_OFFSET_SPACING_S), tracker.noise_variance)
            tracker.note_noise(tracker.roughness()[stamps.best])

    def see(self, target: Target, time_s: float) -> None:
        """Records where the target was in the base frame at a time, such as `Target.at_point`.

        Raises ValueError before the first `note_joints`, and for a time that is not finite.
        """
        self._check_detection(time_s)
        shafts = self.joints.shafts(np.array([time_s]))[0]
        angles = self._centring(target, shafts, time_s)
        if not self._tracker.measure(time_s, angles, np.zeros_like(angles)):
            return
        self._has_new_detection = True
        if self._tracker.remember(time_s, angles):
            self._tracker.note_noise(self._tracker.roughness())

    def take_over(self) -> None:
        """Declares that the head is already on its way to this target, so no dead zone applies."""
        self._is_pursuing = True

    def plan(self, now_s: float) -> Trajectory | None:
        """Returns the joints' trajectory from now on, or None if their last command still holds.

        It starts at the present set-points and ends at rest, so nothing more need be sent if the
        detections end. Send every trajectory that is returned: the next plan assumes it.
        """
        tracker = self._tracker
        joints = self.joints
        if not self._has_new_detection:
            return None
        self._has_new_detection = False
        if self._is_as_planned(now_s):
            return None
        coasting_s = min(max(2 * tracker.interval_s, _MIN_COASTING_S), _MAX_COASTING_S)
        acting_s = now_s + joints.lag_s
        times_s = acting_s + STEP_S * np.arange(round(coasting_s / STEP_S) + 1)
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
        if self._is_already_commanded(trajectory):
            return None
        joints.command(trajectory)
        self._planned = now_s, Trajectory(times_s, path)
        return trajectory

    def _is_already_commanded(self, trajectory: Trajectory) -> bool:
        """Returns whether the last command has the same set-points, and the same final rest."""
        if not self.joints.commanded:
            return False
        commanded = self.joints.commanded.at(np.r_[trajectory.times_s[:-1], math.inf])
        return bool(np.abs(commanded - trajectory.postures).max() < _SAME_RAD)

    def _is_as_planned(self, now_s: float) -> bool:
        """Returns whether a recent plan has the target where it now seems to be going."""
        if not self._planned:
            return False
        planned_s, path = self._planned
        if not 0 <= now_s - planned_s < _NEW_PLAN_S:
            return False
        predicted = self._tracker.predict(path.times_s[2:3])[0]  # two steps into the plan
        gap_rad = np.abs(predicted - path.postures[2]).max()
        noise_rad = max(_CENTRED_RAD, self._tracker.noise_variance**0.5)
        return bool(gap_rad < _SURPRISE_SIGMAS * noise_rad)

    def _centring(self, target: Target, shafts: Array, time_s: float) -> Array:
        """Returns the shafts that centre the target, and remembers them.

        It starts from its last answer, not from the head: spare joints would chase their own
        motion.
        """
        if not (self._centred and abs(time_s - self._centred[0]) < LOST_S):
            self._centred = time_s, shafts
        then_s, near = self._centred
        self._centred = time_s, eased(self._planner, target, near, time_s - then_s)
        return self._centred[1]

    def _should_move(self, place: Array | None, heading: Array, now_s: float) -> bool:
        """Returns whether the head should move, and starts or ends the pursuing accordingly.

        `place` is where the target rests, or None if it moves. `heading` is where the shafts will
        stop. The dead zone holds only for a head that has come to rest on the target.
        """
        tracker = self._tracker
        if place is None:
            if self._is_pursuing or tracker.has_left(heading, self._dead_zone_rad):
                self._is_pursuing = True
                self._pursued_s = now_s
            return self._is_pursuing

        rested_s = now_s - self._pursued_s
        if rested_s >= _SETTLING_S:
            self._is_pursuing = False
        radius_rad = _CENTRED_RAD
        if not self._is_pursuing:
            radius_rad = max(radius_rad, self._dead_zone_rad + tracker.resting_margin_rad)
        off_rad = np.abs(place - heading).max()
        noise_rad = tracker.noise_variance**0.5
        if off_rad < max(radius_rad, noise_rad / 2):
            clear_rad = max(_CREPT_RAD, noise_rad, tracker.resting_margin_rad)
            return rested_s < _CREEPING_S and off_rad > clear_rad
        if not self._is_pursuing:
            self._is_pursuing = True
            self._pursued_s = now_s
        return True

    def _check_detection(self, time_s: float) -> None:
        if not self.joints:
            raise ValueError("the head's posture is unknown: call note_joints first")
        if not math.isfinite(time_s):
            raise ValueError(f"time_s must be finite, not {time_s}")


def _check_cap(name: str, cap: ArrayLike) -> None:
    if not (np.isfinite(cap) & np.greater(cap, 0)).all():
        raise ValueError(f"{name} must be positive, not {cap!r}")
