"""Two heads in two namespaces calibrate from nothing, on a simulated clock."""

import threading
import time

import numpy as np
import pytest
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import FreeEnergy, HeadCommand, HeadFrame, MoveTiming
from rosgraph_msgs.msg import Clock

from learn_to_look import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import nanoseconds, stamp_at
from learn_to_look.offline.replay import replay

FRAME_S = 1 / 30
THINKING_S = 0.2  # the most that one fixation's sums are charged, however busy this machine is
SETTLING_S = 0.3  # for the servos' last tremor, and for the still frames that prove it over

CAMERAS = {
    "near": {"delay_s": 0.03, "stamp_offset_s": 0.7},
    "far": {"delay_s": 0.4, "stamps": "backwards", "head": "hobby", "best_effort": True},
}


class RobotTime(threading.Thread):
    """Publishes /clock. It never runs faster than the wall's, and waits for nodes that lag."""

    def __init__(self, ros, robots):
        super().__init__(daemon=True)
        self.now_s, self.running, self.calibrating = 100.0, True, set()
        self._publisher, self._robots = ros.node.create_publisher(Clock, "/clock", 1), robots
        self._rested_s = {}

    def run(self):
        while self.running:
            self.now_s += FRAME_S / 2
            self._publisher.publish(Clock(clock=stamp_at(self.now_s * 1e9)))
            time.sleep(FRAME_S / 2)
            deadline = time.monotonic() + 1
            while any(map(self._lags, self._robots)) and time.monotonic() < deadline:
                time.sleep(0.003)

    def _lags(self, robot):
        if not (robot.truth and robot.frames and robot.commands):
            return False
        stamp, move_id, settled = robot.frames[-1]
        truth, delay_s = robot.truth[-1], CAMERAS[robot.namespace]["delay_s"]
        overdue = self.now_s - nanoseconds(truth.exposed) / 1e9 - delay_s > 1.4 * FRAME_S
        if overdue or stamp != truth.header.stamp:
            return True
        if not (settled and robot in self.calibrating and move_id == robot.commands[-1].move_id):
            return False
        return self.now_s - self._rested_s.setdefault((robot, move_id), self.now_s) > THINKING_S


def start(ros, name, folder):
    simulated = {"use_sim_time": True}
    robot = Robot(
        ros,
        name,
        simulator={**CAMERAS[name], **simulated},
        image_subscriber=simulated,
        estimator={"record_folder": folder / name, **simulated},
        saccade_planner={"max_speed_rad_s": 2.1, **simulated},
    )
    robot.frames, robot.exposed_ns = [], {}
    robot.energies = robot.listen(FreeEnergy, "free_energy")
    robot.commands = robot.listen(HeadCommand, "head_command", qos.LATCHED_EVENTS)
    robot.timings = robot.listen(MoveTiming, "move_timing", qos.LATCHED)

    def note(seen):
        robot.frames.append((seen.header.stamp, seen.move_id, seen.phase == seen.SETTLED))
        robot.exposed_ns[nanoseconds(seen.header.stamp)] = nanoseconds(seen.exposed)

    ros.node.create_subscription(HeadFrame, robot.name("head_frame"), note, qos.NEWEST)
    return robot


@pytest.fixture(scope="module")
def robots(sandbox_type, tmp_path_factory):
    """Both after their calibration and one look each, and then shut down."""
    folder = tmp_path_factory.mktemp("calibrating")
    with sandbox_type(folder) as ros:
        robots = {name: start(ros, name, folder) for name in CAMERAS}
        clock = RobotTime(ros, list(robots.values()))
        clock.start()
        try:
            calibrate(ros, clock, robots.values())
            for robot, other in zip(robots.values(), reversed(robots.values()), strict=True):
                moves = len(other.commands)
                robot.returned_to = robot.commands[-1].posture
                _, robot.miss_deg = robot.look_at_pixel(100, 90)
                robot.disturbed = len(other.commands) - moves
        finally:
            clock.running = False
            clock.join()
    assert "Traceback" not in ros.logs(), ros.logs()
    return robots


def calibrate(ros, clock, robots):
    for robot in robots:
        robot.wait_until_at_rest()
        robot.refusal, robot.feedback = robot.look(x=1.0, y=1.0), []
    for robot in robots:
        began_s, handle = clock.now_s, robot.start_calibration(robot.feedback.append)
        clock.calibrating.add(robot)

        def end(future, robot=robot, began_s=began_s):
            clock.calibrating.remove(robot)
            robot.result, robot.took_s = future.result().result, clock.now_s - began_s

        handle.get_result_async().add_done_callback(end)
    ros.wait_until(lambda: all(hasattr(robot, "result") for robot in robots), "both", 300)


@pytest.fixture(params=CAMERAS)
def robot(robots, request):
    return robots[request.param]


def test_it_refuses_to_look_until_calibrated(robot):
    assert robot.refusal.status == robot.refusal.NOT_CALIBRATED
    assert robot.result.success, robot.result.message
    assert robot.feedback[0].progress < 0.5 < robot.feedback[-1].progress


def test_a_prompt_camera_calibrates_within_20_s_of_robot_time(robots):
    """A late one has little to spare if it needs many fixations: the benchmark has its time."""
    assert robots["near"].took_s < 20


def test_the_next_move_follows_soon_after_the_camera_shows_the_last_one_ending(robot):
    moves = [command for command in robot.commands if command.duration_s]
    moves = moves[: robot.result.fixations]
    issued_s = np.array([nanoseconds(move.header.stamp) / 1e9 for move in moves])
    shown_s = issued_s + [move.duration_s + CAMERAS[robot.namespace]["delay_s"] for move in moves]
    assert 0 < np.median(issued_s[1:] - shown_s[:-1]) < SETTLING_S + THINKING_S


def test_the_delay_is_learned_to_within_a_frame(robot):
    """It includes the transport, so it is judged by the times of exposure that it yields."""
    true_ns = {nanoseconds(each.header.stamp): nanoseconds(each.exposed) for each in robot.truth}
    errors_ns = [ns - true_ns[key] for key, ns in robot.exposed_ns.items() if key in true_ns]
    assert abs(np.median(errors_ns[-100:])) / 1e9 < FRAME_S
    assert robot.timings[-1].delay_s > CAMERAS[robot.namespace]["delay_s"] - FRAME_S


def test_no_frame_exposed_in_motion_is_learned_from(robot):
    moving = {nanoseconds(frame.header.stamp): frame.in_motion for frame in robot.truth}
    learned = [nanoseconds(energy.header.stamp) for energy in robot.energies if energy.learned]
    assert len(learned) >= 5
    assert not any(moving[stamp] for stamp in learned)


def test_a_look_lands_and_leaves_the_other_head_alone(robot):
    assert robot.miss_deg < 0.8
    assert robot.disturbed == 0


def test_it_keeps_to_a_window_around_its_starting_pose_and_returns_there(robot):
    assert list(robot.returned_to) == [0, 0]
    postures = np.array([command.posture for command in robot.commands])
    assert (np.abs(postures) <= (0.6, 0.35)).all()


def test_each_head_saves_its_own_file_at_the_end_and_its_recording_replays_to_the_same(robot):
    folder, name = robot.sandbox.folder, robot.namespace
    saved = Learner.load(folder / "ros_home" / "learn_to_look" / name / "calibration.npz")
    assert saved.limits == ((-0.6, 0.6), (-0.35, 0.35))
    assert replay(folder / name).learner.belief.mean == pytest.approx(saved.belief.mean, abs=1e-9)
