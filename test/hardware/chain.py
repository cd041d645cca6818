"""The whole chain: planner, driver, SDK, emulated bus, simulated camera, estimator."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from learn_to_look_interfaces.msg import FreeEnergy, HeadCommand
from robot import Robot

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.offline.simulation import trials

REACH_RAD = np.array([0.6, 0.35])
# The most that ticks, backlash and jitter put between a set-point and the truth.
_BACKLASH_RAD = 0.008


class Eye(Robot):
    """A simulated camera on two emulated servos, whose driver is in the root namespace."""

    def __init__(self, ros, namespace="", joints=("pan", "tilt"), seed=0, **others):
        on_bus = {name: f"/{name}" for name in ("joint_trajectory", "joint_states", "joint_faults")}
        remap = {
            "simulator": {"joint_trajectory": "/horn_trajectory"},
            "image_subscriber": on_bus,
            "saccade_planner": on_bus,
        }
        simulator = {"joints": joints, "joint_reports": "none", "seed": seed, "frame_rate_hz": 15.0}
        limits = {"lower_limits_rad": (-REACH_RAD).tolist(), "upper_limits_rad": REACH_RAD.tolist()}
        planner = {"joints": joints, **limits}
        super().__init__(ros, namespace, remap, simulator, planner, **others)
        self._commands = self.listen(HeadCommand, "head_command", qos.LATCHED_EVENTS)
        self._fixations = self.listen(FreeEnergy, "free_energy")

    def learned(self):
        return [fixation for fixation in list(self._fixations) if fixation.learned]

    def check_what_was_learned(self):
        """Each frame was exposed at rest, where the learner was told that the head stood."""
        truths = {nanoseconds(truth.header.stamp): truth for truth in list(self.truth)}
        postures = {command.move_id: command.posture for command in list(self._commands)}
        pairs = [(truths.get(nanoseconds(f.header.stamp)), f.move_id) for f in self.learned()]
        known = [(truth, postures[move]) for truth, move in pairs if truth and move in postures]
        assert len(known) >= len(pairs) - 1  # the very first may have come before we listened
        for truth, posture in known:
            assert not truth.in_motion
            assert np.abs(np.subtract(truth.angles, posture)).max() < _BACKLASH_RAD

    def miss_over_floor(self, looks=14):
        """The RMS miss of single moves to pixels, over that of a controller with the true model."""
        rng, misses_deg = np.random.default_rng(0), []
        for _ in range(looks):
            angles = self.true_angles()
            goal = np.clip(angles + rng.uniform(-0.2, 0.2, 2), -0.8 * REACH_RAD, 0.8 * REACH_RAD)
            point = self.head.point_at_pixel(self.head.lens.middle, goal)
            answer, miss_deg = self.look_at_pixel(*self.head.pixel_of_point(point, angles))
            assert answer.moves == 1, answer.message
            misses_deg.append(miss_deg)
        floors_deg = [trial.floor_deg for trial in trials(self.head, 60)]
        ratio = np.sqrt(np.mean(np.square(misses_deg)) / np.mean(np.square(floors_deg)))
        print(f"{self.name('look_at')} misses by {ratio:.2f} times the floor")
        return ratio


def wait_for_followers(ros, count):
    """Discovery can take seconds, and until then the emulator node's horns turn unheard."""
    reports, words = ros.listen(DiagnosticArray, "/diagnostics"), f"followers of the horns: {count}"
    ros.wait_until(lambda: any(report.status[0].message == words for report in reports), words)


def check_goals(servos):
    """No goal that reached a servo lies outside the planner's limits, to the nearest tick."""
    for servo, reach_rad in zip(servos, REACH_RAD, strict=True):
        assert np.abs(servo.goals_rad).max() <= reach_rad + servo.model.tick_rad / 2
