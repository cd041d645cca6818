"""The TF adapter against the real tf2."""

import itertools
import math
import time
from itertools import pairwise

import pytest

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")
pytest.importorskip("tf2_ros", reason="needs tf2_ros, which a full ROS 2 has")

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Point, PointStamped, Pose, PoseStamped, Quaternion, TransformStamped
from learn_to_look_interfaces.msg import Gaze
from learn_to_look_interfaces.srv import TransformPoint, WatchFrame
from std_msgs.msg import Bool, Header
from tf2_msgs.msg import TFMessage

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import nanoseconds, stamp_at

LOOKING_AHEAD = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)


def header(frame, seconds=0):
    return Header(frame_id=frame, stamp=Time(sec=seconds))


def link(parent, child, seconds=0, x=0.0, yaw=0.0):
    message = TransformStamped(header=header(parent, seconds), child_frame_id=child)
    message.transform.translation.x = x
    message.transform.rotation = Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    return TFMessage(transforms=[message])


def gaze(stamp_s, exposed_s, calibrated=True):
    return Gaze(
        header=header("head_base", stamp_s),
        exposed=Time(sec=exposed_s),
        optical_pose=Pose(position=Point(z=0.04), orientation=LOOKING_AHEAD),
        calibrated=calibrated,
    )


def ask(ros, frame, seconds=0, service="transform_point", **fields):
    point = PointStamped(header=header(frame, seconds), point=Point(x=2.0))
    return ros.call_async(TransformPoint, service, point=point, target_frame="head_base", **fields)


def place(ros, future):
    answer = ros.result(future)
    assert answer.success, answer.message
    return pytest.approx([answer.point.x, answer.point.y, answer.point.z], abs=1e-9)


def test_points_and_directions_are_transformed_at_their_stamp_even_if_tf_is_late(ros):
    ros.start("tf_adapter", wait_s=5.0)
    tf = ros.publisher(TFMessage, "/tf")
    tf.publish(link("map", "head_base", 100, x=1.0))
    assert place(ros, ask(ros, "map", 100)) == [1, 0, 0]
    late = ask(ros, "map", 102)
    assert place(ros, ask(ros, "/map")) == [1, 0, 0]  # the wait holds up nobody else
    assert not late.done()
    tf.publish(link("map", "head_base", 102, x=1.0, yaw=math.pi / 2))
    assert place(ros, late) == [0, -1, 0]
    assert place(ros, ask(ros, "map", 101)) == [0.5**0.5, -(0.5**0.5), 0]
    assert place(ros, ask(ros, "map")) == [0, -1, 0]
    assert place(ros, ask(ros, "map", is_direction=True)) == [0, -2, 0]


def test_a_frame_that_tf_cannot_give_is_named(ros):
    ros.start("tf_adapter", wait_s=0.1)
    tf = ros.publisher(TFMessage, "/tf")
    tf.publish(link("map", "head_base", 100))
    tf.publish(link("moon", "crater", 100))
    ros.wait_until(lambda: ros.result(ask(ros, "map")).success)
    for frame, seconds in [("mpa", 0), ("", 0), ("crater", 0), ("map", -5), ("map", 200)]:
        answer = ros.result(ask(ros, frame, seconds))
        assert not answer.success
        assert f"from frame '{frame}' to 'head_base'" in answer.message


def test_the_base_is_streamed_in_the_world_and_in_watched_frames_but_not_in_the_heads(ros):
    ros.start("tf_adapter", world_frame="floor")
    in_world, in_others = (ros.listen(PoseStamped, name) for name in ("base_pose", "frame_poses"))
    tf, gazes = ros.publisher(TFMessage, "/tf"), ros.publisher(Gaze, "gaze")
    seconds = itertools.count(100)

    def publish():
        now = next(seconds)
        gazes.publish(gaze(now, now))
        for parent, child in pairwise(["floor", "torso", "neck", "camera", "lamp"]):
            tf.publish(link(parent, child, now, x=1.0))
        tf.publish(link("torso", "head_base", now, x=0.5))
        tf.publish(link("torso", "gripper", now, x=2.0))

    def watch(frame):
        return ros.call(WatchFrame, "watch_frame", frame=frame, camera_frame="camera")

    ros.wait_until(lambda: publish() or len(in_world) > 2, period_s=0.05)
    assert (in_world[-1].header.frame_id, in_world[-1].pose.position.x) == ("floor", 1.5)
    assert {watch(f).turns_with_head for f in ("lamp", "neck", "calibrated_optical_frame")} == {
        True
    }
    assert "'mpa'" in watch("mpa").message
    assert not in_others
    assert [pose.pose.position.x for pose in watch("gripper").poses] == [-1.5] * 7
    ros.wait_until(lambda: publish() or in_others, period_s=0.05)
    assert (in_others[-1].header.frame_id, in_others[-1].pose.position.x) == ("gripper", -1.5)


def test_the_calibrated_frame_is_published_under_each_frames_stamp(ros):
    heard = ros.listen(TFMessage, "/tf")
    ros.start("tf_adapter", "left")
    gazes = ros.publisher(Gaze, "left/gaze")
    ros.wait_until(lambda: gazes.publish(gaze(90, 90)) or heard, "a first transform")
    for message in [gaze(99, 99, calibrated=False), gaze(100, 101), gaze(-1, 100), gaze(0, 102)]:
        gazes.publish(message)
    ros.wait_until(lambda: heard[-1].transforms[0].header.stamp.sec == 102)
    assert {message.transforms[0].header.stamp.sec for message in heard} == {90, 100, 102}
    asked = ask(ros, "left/calibrated_optical_frame", 100, "left/transform_point")
    assert place(ros, asked) == [0, -2, 0.04]


def test_at_rest_the_frame_keeps_up_with_the_camera_and_in_motion_it_is_not_repeated(ros):
    heard = ros.listen(TFMessage, "/tf")
    ros.start("tf_adapter")
    gazes, at_rest = ros.publisher(Gaze, "gaze"), ros.publisher(Bool, "at_rest", qos.LATCHED)
    at_rest.publish(Bool(data=True))

    def show(early_ns, settled):
        """A camera whose stamps are early, as usb_cam's are. Returns the stamp."""
        now_ns = ros.node.get_clock().now().nanoseconds
        seen = gaze(0, 0)
        seen.settled, seen.exposed = settled, stamp_at(now_ns)
        seen.header.stamp = stamp_at(now_ns - early_ns)
        gazes.publish(seen)
        return now_ns - early_ns

    def stamps_ns():
        return [nanoseconds(message.transforms[0].header.stamp) for message in list(heard)]

    shown_ns = []
    ros.wait_until(
        lambda: shown_ns.append(show(10**9, True)) or len({*stamps_ns()} - {*shown_ns}) > 5,
        period_s=0.3,
    )
    assert max(stamps_ns()) <= ros.node.get_clock().now().nanoseconds - 10**9
    moving_ns = show(10**9, False)
    ros.wait_until(lambda: moving_ns in stamps_ns())
    time.sleep(0.2)
    last_ns = show(10**9, False)
    ros.wait_until(lambda: last_ns in stamps_ns())
    assert stamps_ns()[-2:] == [moving_ns, last_ns]


@pytest.mark.parametrize(("topic", "quality"), [("/tf_static", qos.LATCHED), ("/tf", qos.EVENTS)])
def test_it_leaves_a_frame_to_whoever_else_publishes_it(ros, topic, quality):
    heard, reports = ros.listen(TFMessage, "/tf"), ros.listen(DiagnosticArray, "/diagnostics")
    adapter = ros.start("tf_adapter", optical_frame="camera_optical_frame")
    gazes = ros.publisher(Gaze, "gaze")
    rival = ros.node.create_publisher(TFMessage, topic, quality)
    model = link("tilt_link", "camera_optical_frame", 100)
    ros.wait_until(lambda: rival.publish(model) or "give optical_frame a new name" in adapter.log)
    gazes.publish(gaze(101, 101))
    seen = len(reports)
    ros.wait_until(lambda: len(reports) > seen + 1)
    assert "(under 'tilt_link')" in reports[-1].status[0].message
    assert all(message == model for message in heard)
