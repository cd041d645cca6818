"""The Python client and the example, against the real nodes."""

import math
import sys
from pathlib import Path

import pytest

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")

from geometry_msgs.msg import Point, PointStamped

from learn_to_look.nodes.client import HeadClient
from learn_to_look.testing.sandbox import NodeProcess

EXAMPLE = Path(__file__).parents[3] / "examples" / "follow_detector.py"


@pytest.fixture(scope="module")
def head(robot):
    robot.wait_until_at_rest()
    with HeadClient("head") as client:
        assert client.calibrate().success
        yield client


def test_it_looks_at_pixels_points_and_directions(robot, head):
    ahead = head.look_in_direction(1, 0, 0)
    point = robot.head.point_at_pixel((200, 100), robot.true_angles())
    answer = head.look_at_pixel(200, 100, tolerance_px=2)
    assert answer.status == answer.REACHED
    assert robot.head.miss_deg(point, robot.true_angles()) < 0.5

    left = head.look_at_point(2, 1, 0)
    assert left.posture[0] - ahead.posture[0] == pytest.approx(math.atan(0.5), abs=0.02)
    assert head.look_in_direction(-1, 0, 0).status == answer.UNREACHABLE


def test_a_wrong_option_is_named(head):
    with pytest.raises(AttributeError, match="tolerance"):
        head.look_at_pixel(1, 2, tolerance=3)
    with pytest.raises(TypeError, match="header must be Header"):
        head.look_at_point(1, 0, 0, "base_link")


def test_stop_holds_until_resume(head):
    head.stop()
    refusal = head.look_in_direction(1, 0, 0)
    head.resume()
    assert refusal.status == refusal.STOPPED
    assert head.look_in_direction(1, 0, 0).moves == 1


def test_an_interrupted_calibration_is_cancelled(robot, head):
    def interrupt(feedback):
        if feedback.fixations:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        head.calibrate(interrupt, kind=1, max_speed_rad_s=0.3)
    robot.wait_until_at_rest()
    seen = len(robot.truth)
    robot.sandbox.wait_until(lambda: len(robot.truth) > seen + 15)
    assert not any(truth.in_motion for truth in robot.truth[seen + 5 :])


def test_a_head_that_is_not_there_is_named(robot):
    with (
        HeadClient("nobody", patience_s=0.2) as absent,
        pytest.raises(TimeoutError, match="nobody"),
    ):
        absent.look_at_pixel(1, 2)


def test_the_example_follows_a_detectors_pixels(robot, head):
    ros = robot.sandbox
    head.look_in_direction(1, 0, 0)
    command = [sys.executable, str(EXAMPLE), "--ros-args", "--remap", "__ns:=/head"]
    ros.processes.append(example := NodeProcess(command, ros.folder / "example.log"))
    detections = ros.publisher(PointStamped, "/head/detection")
    face = robot.head.point_at_pixel((60, 80), robot.true_angles())

    def detect():
        """A slow detector: it reports on a frame that is three frames old."""
        angles, old = robot.true_angles(), robot.truth[-4]
        u, v = robot.head.pixel_of_point(face, old.angles).tolist()
        detections.publish(PointStamped(header=old.header, point=Point(x=u, y=v)))
        return robot.head.miss_deg(face, angles) < 0.7 and not old.in_motion

    ros.wait_until(detect, "the head to centre the face")
    assert example.interrupt() == 0
