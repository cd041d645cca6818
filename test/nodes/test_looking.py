"""Requests to one calibrated head, whose nodes are processes of their own and serve every test."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from robot import Robot

# isort: split
from geometry_msgs.msg import Point, PointStamped, PoseStamped
from learn_to_look_interfaces import msg
from learn_to_look_interfaces.action import Calibrate
from learn_to_look_interfaces.srv import LookAt, UseFile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

from learn_to_look import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import stamp_at
from learn_to_look.nodes.common.handshake import Handshake
from learn_to_look.simulator import Head
from learn_to_look.storage.encodings import decode

Ask, Answer = LookAt.Request, LookAt.Response
LANDED_DEG = 0.3
SURELY = {"tolerance_px": 2.0}  # corrections follow if the servos' noise is unlucky


@pytest.fixture(scope="module")
def running(sandbox_type, calibration, tmp_path_factory):
    folder = tmp_path_factory.mktemp("looking")
    with sandbox_type(folder) as ros:
        estimator = {"calibration_file": shutil.copy(calibration, folder), "mosaic_period_s": 60}
        limits = {"lower_limits_rad": [-1.6, -0.7], "upper_limits_rad": [1.6, 0.7]}
        robot = Robot(ros, simulator={"delay_s": 0.1}, estimator=estimator, saccade_planner=limits)
        robot.trajectories = robot.listen(JointTrajectory, "joint_trajectory")
        robot.wait_until_at_rest()
        robot.unasked = list(robot.trajectories)
        for left in (0.2, -0.2):
            robot.look(kind=Ask.DIRECTION, x=1.0, y=left)
        yield robot
    assert "Traceback" not in ros.logs(), ros.logs()


@pytest.fixture
def robot(running):
    running.call(Trigger, "resume")
    assert running.look(kind=Ask.DIRECTION, x=1.0, **SURELY).status == Answer.REACHED
    running.trajectories.clear()
    return running


def set_off(robot, **fields):
    """Starts a slow look to the left, and returns its future once the frames show it moving."""
    fields = {"kind": Ask.DIRECTION, "x": 1.0, "y": 1.0, "max_speed_rad_s": 0.05, **fields}
    start = robot.true_angles()
    future = robot.sandbox.call_async(LookAt, "look_at", **fields)
    robot.sandbox.wait_until(lambda: robot.truth[-1].angles[0] > start[0] + 0.01, "motion")
    return future


def resting_pan(robot):
    robot.sandbox.wait_until(lambda: not any(each.in_motion for each in robot.truth[-8:]), "rest")
    return robot.true_angles()[0]


def gaze_deg(robot):
    x, y, z = robot.head.pose(robot.true_angles())[0][:, 2]
    return np.degrees([math.atan2(y, x), math.asin(z)])


def test_nothing_moves_unasked(running):
    assert running.unasked == []


def test_a_pixel_is_brought_to_the_middle(robot):
    answer, miss_deg = robot.look_at_pixel(60, 180, tolerance_px=3.0)
    assert (answer.status, answer.moves) == (Answer.REACHED, 1)
    assert miss_deg < LANDED_DEG
    assert math.degrees(answer.measured_error_rad) == pytest.approx(miss_deg, abs=0.1)
    assert miss_deg < 4 * math.degrees(answer.predicted_error_rad)
    assert list(robot.trajectories[0].points[-1].positions) == list(answer.posture)


def test_corrections_go_on_until_the_tolerance_is_met_or_they_run_out(robot):
    """At a place with detail: elsewhere the pictures' own margin is wider than this tolerance."""
    answer, miss_deg = robot.look_at_pixel(100, 150, tolerance_px=0.4, max_corrections=20)
    assert (answer.status, answer.measured_error_px <= 0.4) == (Answer.REACHED, True)
    assert miss_deg < 0.15
    answer, _ = robot.look_at_pixel(100, 150, tolerance_rad=1e-9, max_corrections=2)
    assert (answer.status, answer.moves) == (Answer.MISSED, 3)


def test_a_fine_tolerance_is_not_claimed_where_the_pictures_cannot_show_it(robot):
    answer, miss_deg = robot.look_at_pixel(250, 60, tolerance_px=0.4, max_corrections=20)
    assert answer.status != Answer.REACHED or miss_deg < 0.15
    assert miss_deg < 0.5


def test_directions_points_and_clicks_are_in_the_base_frame(robot):
    ahead = gaze_deg(robot)
    robot.look(kind=Ask.DIRECTION, x=1.0, y=math.tan(0.5))
    assert gaze_deg(robot) - ahead == pytest.approx([math.degrees(0.5), 0], abs=0.5)
    robot.look(header=Header(frame_id="head_base"), kind=Ask.POINT, x=2.0, z=2 * math.tan(0.2))
    assert gaze_deg(robot) - ahead == pytest.approx([0, math.degrees(0.2)], abs=0.5)
    intended = robot.listen(PoseStamped, "intended_gaze", qos.LATCHED)
    click = PointStamped(point=Point(x=1.0, y=-math.tan(0.3)))
    robot.sandbox.publisher(PointStamped, "clicked_point").publish(click)
    robot.sandbox.wait_until(lambda: abs(gaze_deg(robot)[0] - ahead[0] + 17.2) < 0.5, "the click")
    assert intended[-1].pose.orientation.z == pytest.approx(math.sin(-0.15), abs=0.01)


def test_a_mosaic_pixel_and_the_cloud_show_what_the_camera_finds_there(robot):
    mosaics = robot.listen(Image, "mosaic", qos.LATCHED)
    clouds = robot.listen(PointCloud2, "mosaic_cloud", qos.LATCHED)
    grids = robot.listen(msg.MosaicGrid, "mosaic_grid", qos.LATCHED)
    maps = [
        robot.listen(Image, f"mosaic_{name}", qos.LATCHED) for name in ("uncertainty", "motion")
    ]
    robot.sandbox.wait_until(lambda: mosaics and clouds and grids and all(maps), "the mosaic")
    mosaic, grid, ahead = mosaics[-1], grids[-1], gaze_deg(robot)
    assert {(each[-1].width, each[-1].encoding) for each in maps} == {(mosaic.width, "mono8")}
    column, row = (grid.left - 0.4) / grid.step, (grid.top + 0.1) / grid.step
    assert (
        robot.look(header=mosaic.header, kind=Ask.MOSAIC_PIXEL, x=column, y=row, **SURELY).status
        == Answer.REACHED
    )
    assert gaze_deg(robot) - ahead == pytest.approx(np.degrees([0.4, -0.1]), abs=0.5)
    points = np.frombuffer(clouds[-1].data, np.float32).reshape(-1, 4)
    nearest = (points[:, :3] @ [math.cos(0.4), math.sin(0.4), math.tan(-0.1)]).argmax()
    colour = points.view(np.uint8)[nearest, 12:15]
    around = decode(mosaic)[round(row) - 3 : round(row) + 4, round(column) - 3 : round(column) + 4]
    assert (around == colour).all(axis=2).any()


def test_a_pixel_of_a_frame_taken_in_motion_is_resolved_at_that_frames_pose(robot):
    gazes = robot.listen(msg.Gaze, "gaze")
    earlier = set_off(robot, max_speed_rad_s=0.4)

    def old_frame():
        located = [gaze.header.stamp for gaze in gazes if gaze.registered and not gaze.settled]
        return next(
            (t for t in robot.truth[-12:-9] if t.in_motion and t.header.stamp in located), 0
        )

    frame = robot.sandbox.wait_until(old_frame, "a frame in motion that is 300 ms old")
    point = robot.head.point_at_pixel((200, 100), np.array(frame.angles))
    answer = robot.look(header=frame.header, x=200.0, y=100.0)
    assert answer.moves == 1
    assert robot.head.miss_deg(point, robot.true_angles()) < 0.5
    assert robot.sandbox.result(earlier).status == Answer.PREEMPTED


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"x": 100.0, "y": 100.0, "dry_run": True}, Answer.PLANNED, "did not move"),
        ({"kind": Ask.DIRECTION, "x": -1.0}, Answer.UNREACHABLE, "limits"),
        ({"kind": Ask.DIRECTION, "z": 1e308}, Answer.UNREACHABLE, "limits"),
        ({"kind": Ask.DIRECTION}, Answer.INVALID, "no direction"),
        ({"x": math.nan}, Answer.INVALID, "finite"),
        ({"x": 320.5}, Answer.INVALID, "outside the 320x240 frame"),
        ({"kind": 9}, Answer.INVALID, "kind"),
        ({"max_speed_rad_s": -1.0}, Answer.INVALID, "max_speed_rad_s"),
        ({"header": Header(stamp=stamp_at(10**9))}, Answer.INVALID, "last 3 s"),
        ({"kind": Ask.POINT, "x": 1.0, "header": Header(frame_id="map")}, Answer.INVALID, "'map'"),
    ],
)
def test_requests_that_move_nothing(running, fields, status, words):
    running.call(Trigger, "resume")
    running.wait_until_at_rest()
    running.trajectories.clear()
    answer = running.look(**fields)
    assert (answer.status, answer.moves) == (status, 0)
    assert words in answer.message
    assert running.trajectories == []


def test_stop_ends_the_move_and_holds_until_resume(robot):
    looking = set_off(robot)
    assert robot.call(Trigger, "stop").success
    assert robot.sandbox.result(looking).status == Answer.STOPPED
    assert resting_pan(robot) < 0.4
    robot.wait_for_diagnosis("saccade_planner", "stopped")
    assert robot.look(x=10.0, y=10.0).status == Answer.STOPPED
    assert "resume" in robot.outcome(robot.start_calibration()).message
    assert len(robot.trajectories) == 2


def test_a_move_ends_with_its_request(robot):
    looking = set_off(robot)
    assert robot.look(x=math.nan).status == Answer.INVALID
    assert not looking.done()
    assert robot.look(kind=Ask.DIRECTION, x=-1.0).status == Answer.UNREACHABLE
    assert robot.sandbox.result(looking).status == Answer.PREEMPTED
    assert resting_pan(robot) < 0.4
    late = robot.look(kind=Ask.DIRECTION, x=1.0, y=1.0, max_speed_rad_s=0.05, timeout_s=0.3)
    assert (late.status, late.message) == (Answer.FAULT, "out of time after 0.3 s")
    assert resting_pan(robot) < 0.5


def test_thirty_calls_at_once_are_each_answered(robot):
    client = robot.sandbox.node.create_client(LookAt, "look_at", qos_profile=qos.SERVICES)
    robot.sandbox.wait_until(Handshake(robot.sandbox.node, "look_at").done)
    robot.sandbox.wait_until(client.service_is_ready)
    asked = [
        client.call_async(Ask(kind=Ask.DIRECTION, x=1.0, y=0.01 * n, **SURELY)) for n in range(30)
    ]
    statuses = [robot.sandbox.result(each).status for each in asked]
    assert statuses[-1] == Answer.REACHED
    assert set(statuses) <= {Answer.REACHED, Answer.PREEMPTED}


def test_the_stream_follows_its_newest_target_outside_the_dead_zone(robot):
    stream, ahead = robot.sandbox.publisher(msg.Target, "target"), gaze_deg(robot)[0]

    def send(left):
        stream.publish(msg.Target(kind=msg.Target.DIRECTION, x=1.0, y=math.tan(left)))
        return gaze_deg(robot)[0] - ahead

    for left in np.linspace(0, -0.3, 8):
        send(left)
    robot.sandbox.wait_until(lambda: abs(send(0.2) - 11.46) < 0.5, "the newest target")
    robot.wait_for_diagnosis("saccade_planner", "idle")
    moves = len(robot.trajectories)
    for left in (0.203, 0.197) * 4:
        send(left)
    assert len(robot.trajectories) == moves


def test_a_detector_that_is_300_ms_late_causes_no_overshoot(robot):
    stream, first = robot.sandbox.publisher(msg.Target, "target"), len(robot.truth)
    point = robot.head.point_at_pixel((30, 120), robot.true_angles())
    best = robot.head.servos.nominal_angles(robot.head.best_posture(point))
    robot.sandbox.wait_until(lambda: len(robot.truth) > first + 9, "old frames")
    for _ in range(45):
        robot.true_angles()
        frame = robot.truth[-9]
        u, v = robot.head.pixel_of_point(point, np.array(frame.angles)).tolist()
        stream.publish(msg.Target(header=frame.header, x=u, y=v))
    robot.wait_until_at_rest()
    assert math.degrees(max(frame.angles[0] for frame in robot.truth[first:]) - best[0]) < 1.5
    assert robot.head.miss_deg(point, robot.true_angles()) < 0.8


def test_a_look_is_served_between_the_moves_of_a_calibration_that_can_be_cancelled(robot):
    heard = []
    handle = robot.start_calibration(heard.append, kind=Calibrate.Goal.MOSAIC)
    result = handle.get_result_async()
    robot.sandbox.wait_until(lambda: robot.trajectories or result.done(), "a move")
    assert robot.look(kind=Ask.DIRECTION, x=1.0, y=0.1, **SURELY).status == Answer.REACHED
    assert "accuracy_rad" in robot.outcome(robot.start_calibration(accuracy_rad=-1.0)).message
    moves = len(robot.trajectories)
    robot.sandbox.wait_until(lambda: len(robot.trajectories) > moves, "it to go on")
    robot.sandbox.result(handle.cancel_goal_async())
    assert robot.outcome(handle).message == "cancelled"
    assert 0 < heard[-1].progress < 1
    robot.wait_until_at_rest()


def test_a_goal_that_cannot_be_met_says_why(robot):
    result = robot.calibrate(kind=Calibrate.Goal.AIM, accuracy_rad=1e-9, max_fixations=1)
    assert not result.success
    assert "degrees" in result.message


def test_each_fixation_is_published_and_freezing_stops_the_learning(robot):
    energies = robot.listen(msg.FreeEnergy, "free_energy")
    transforms = robot.listen(msg.Transform, "transform")
    qualities = robot.listen(msg.FrameQuality, "frame_quality")
    robot.sandbox.wait_until(lambda: qualities, "a frame's quality")
    for frozen in (True, False):
        robot.call(SetBool, "freeze", data=frozen)
        robot.sandbox.wait_until(lambda frozen=frozen: robot.alpha[-1].learning != frozen)
        if frozen:
            assert robot.calibrate().message == "learning is frozen"
        before, count = robot.alpha[-1], len(energies)
        robot.look_at_pixel(200, 120)
        robot.sandbox.wait_until(lambda before=before: robot.alpha[-1].move_id != before.move_id)
        robot.sandbox.wait_until(lambda count=count: min(len(energies), len(transforms)) > count)
        assert energies[-1].learned != frozen
        assert transforms[-1].inferred.shift_px == pytest.approx([-40.5, 0], abs=2.5)
        for column in (120, 200) * 8:  # a full room fits up to 17 pictures at once
            move_id = robot.alpha[-1].move_id
            robot.look_at_pixel(column, 120)
            robot.sandbox.wait_until(lambda move_id=move_id: robot.alpha[-1].move_id != move_id)
        assert (robot.alpha[-1].mean == before.mean) == frozen
    energy, alpha = energies[-1], robot.alpha[-1]
    assert energy.surprise == pytest.approx(energy.reconstruction + energy.divergence)
    assert len(alpha.covariance) == len(alpha.names) ** 2 == len(alpha.mean) ** 2
    assert (qualities[-1].trusted, qualities[-1].quality) == (True, "good")


def test_the_lens_and_the_field_of_regard_are_published(running):
    lenses = running.listen(CameraInfo, "calibrated/camera_info", qos.LATCHED)
    regards = running.listen(msg.FieldOfRegard, "field_of_regard", qos.LATCHED)
    running.sandbox.wait_until(lambda: lenses and regards)
    assert lenses[-1].k[0] == pytest.approx(running.head.lens.focal_px, rel=0.01)
    assert (lenses[-1].width, len(lenses[-1].d), lenses[-1].header.frame_id) == (320, 5, "camera")
    assert regards[-1].view_deg == pytest.approx(running.head.lens.view_deg(), rel=0.02)
    assert regards[-1].ratio > 2


def test_files_are_saved_loaded_and_exported_on_request(running, tmp_path):
    path, other = tmp_path / "my head.npz", tmp_path / "notes.npz"
    assert running.call(UseFile, "save", path=str(path)).success
    assert Learner.load(path).calibrated
    other.write_text("my notes")
    for service in ("save", "load", "export_camera_info"):
        answer = running.call(UseFile, service, path=str(other))
        assert (answer.success, str(other) in answer.message) == (False, True)
    assert other.read_text() == "my notes"
    wider = Learner()
    wider.observe(Head().look((0, 0))[:360], (0, 0))
    wider.save(tmp_path / "wide.npz")
    answer = running.call(UseFile, "load", path=str(tmp_path / "wide.npz"))
    assert not answer.success
    assert "wide.npz: the calibration is for frames of 640x360" in answer.message
    assert not running.call(UseFile, "load", path=str(tmp_path / "absent.npz")).success
    assert running.call(UseFile, "export_camera_info", path=str(tmp_path / "lens.yaml")).success
    assert "image_width: 320" in (tmp_path / "lens.yaml").read_text()
    assert running.call(UseFile, "load", path=str(path)).success
    running.sandbox.wait_until(lambda: not running.alpha[-1].verified, "the loaded model")


def test_the_manual_names_every_topic_and_service(running):
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    manual, node = "".join(page.read_text() for page in pages), running.sandbox.node
    graph = node.get_topic_names_and_types() + node.get_service_names_and_types()
    names = {name[1:] for name, kinds in graph if not kinds[0].startswith(("rcl_", "type_descr"))}
    names = {name.split("/_action")[0] for name in names} - {"diagnostics"}
    assert len(names) > 30
    assert {name for name in names if f"`{name}`" not in manual} == set()
