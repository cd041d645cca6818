"""Each actuator against MuJoCo's dynamics: it calibrates, looks, follows and stops."""

import ctypes.util
import math
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import Target
from learn_to_look_interfaces.srv import LookAt
from std_srvs.srv import Trigger

if not ctypes.util.find_library("OSMesa"):
    pytest.skip("needs software OpenGL: on Debian, libosmesa6", allow_module_level=True)
physics = pytest.importorskip("learn_to_look.simulator.physics.robot", reason="needs MuJoCo")

from hardware.chain import wait_for_followers  # noqa: E402

from learn_to_look.geometry.pointing import angle_between  # noqa: E402
from learn_to_look.nodes.common.clock import nanoseconds  # noqa: E402
from learn_to_look.simulator.lens import Lens  # noqa: E402
from learn_to_look.simulator.physics.builds import STRETCH  # noqa: E402

JOINTS, LENS = list(STRETCH.joints), Lens(STRETCH.camera)
LIMITS = {"lower_limits_rad": [-0.9, -0.6], "upper_limits_rad": [0.9, 0.3]}
BEHIND_A_DRIVER = {name: f"/simulated/{name}" for name in ("commands", "joint_trajectory")}
SERVERS = {  # with the package of their messages, and the planner's parameters
    "action": ("control_msgs", {"trajectory_action": "/head_controller/follow_joint_trajectory"}),
    "stretch": (
        "control_msgs",
        {"trajectory_action": "/stretch_controller/follow_joint_trajectory"},
    ),
    "interbotix": ("interbotix_xs_msgs", {}),
}


class PhysicalRobot(Robot):
    """`twin` turns the angles on `head_truth` into poses."""

    def __init__(self, ros, controller):
        described, planner, remap = {"camera_frame": STRETCH.camera_frame}, {}, {}
        if controller in SERVERS:
            package, planner = SERVERS[controller]
            pytest.importorskip(package, reason=f"needs {package}, which has no wheel")
            script = Path(__file__).with_name("servers.py")
            self.server, remap = (
                ros.run([sys.executable, script, controller, *JOINTS]),
                BEHIND_A_DRIVER,
            )
        if controller == "feetech":
            remap = {"joint_trajectory": "horn_trajectory", "joint_states": "/simulated/states"}
        else:
            planner = {**planner, "controller": controller}
        ros.start("physics_simulator", remap=remap)
        if controller == "feetech":
            bus = {"port": ros.folder / "ttyUSB0", "joints": JOINTS}
            ros.start("servo_emulator", servo_model="STS3215", **bus)
            wait_for_followers(ros, 1)
            ros.start("dynamixel_driver", **bus)
        planner = {**planner, **described, **LIMITS}
        super().__init__(ros, simulator=None, estimator=described, saccade_planner=planner)
        self.twin = physics.PhysicsRobot()

    def true_angles(self):
        count = len(self.truth)
        self.sandbox.wait_until(lambda: len(self.truth) > count, "a frame")
        return np.array(self.truth[-1].angles)

    def seen(self, point, angles):
        """A point of the base frame, in the optical frame."""
        return np.linalg.solve(self.twin.camera_pose(angles), [*point, 1])[:3]

    def miss_deg(self, point, angles):
        return math.degrees(angle_between(self.seen(point, angles), LENS.ray(LENS.middle)))

    def follow_a_face(self, seconds):
        """Plays its detector, and returns each frame's miss."""
        detector, misses_deg = self.sandbox.publisher(Target, "target"), []
        ahead = self.twin.point_along(LENS.ray(LENS.middle), self.true_angles())
        began_ns, time_s = nanoseconds(self.truth[-1].exposed), 0.0
        while time_s < seconds:
            self.true_angles()
            truth = self.truth[-1]
            time_s = (nanoseconds(truth.exposed) - began_ns) / 1e9
            face = ahead + np.array([0.4 - 0.4 * math.cos(time_s), 0, 0])
            u, v = LENS.pixel(self.seen(face, truth.angles)).tolist()
            detector.publish(Target(header=truth.header, x=u, y=v))
            misses_deg.append(self.miss_deg(face, truth.angles))
        return np.array(misses_deg)


@pytest.mark.parametrize("controller", ["trajectory", "forward", "feetech", *SERVERS])
def test_stretchs_head_calibrates_looks_follows_and_stops(ros, controller):
    if controller != "trajectory" and not os.environ.get("EVERY_CONTROLLER"):
        pytest.skip("each takes a minute: set EVERY_CONTROLLER=1")
    robot = PhysicalRobot(ros, controller)
    outcome = robot.calibrate()
    assert outcome.success, outcome.message

    misses_deg = []
    for u, v in [(300.0, 60.0), (130.0, 190.0), (260.0, 170.0), (160.0, 60.0)]:
        point = robot.twin.point_along(LENS.ray((u, v)), robot.true_angles())
        answer = robot.look(x=u, y=v)
        assert answer.status in (answer.REACHED, answer.UNVERIFIED), answer.message
        misses_deg.append(robot.miss_deg(point, robot.true_angles()))
    assert np.median(misses_deg) < 0.4

    following_deg = robot.follow_a_face(4.0)
    print(f"{outcome.fixations} fixations; looks {np.round(misses_deg, 2)}; follows to", end=" ")
    print(f"{np.median(following_deg):.2f} degrees")
    assert np.median(following_deg) < 2  # a head that stood still would miss by 15

    start_rad = robot.true_angles()[0]
    answer = ros.call_async(
        LookAt, "look_at", kind=LookAt.Request.PIXEL, x=212.0, y=10.0, max_speed_rad_s=0.05
    )
    ros.wait_until(lambda: abs(robot.true_angles()[0] - start_rad) > 0.05 or answer.done())
    robot.call(Trigger, "stop")
    assert ros.result(answer).status == LookAt.Response.STOPPED
    robot.wait_until_at_rest()
    assert abs(robot.true_angles()[0] - start_rad) < 0.25  # of 0.35
    assert "rejected" not in ros.logs()


def test_stretchs_arm_keeps_its_goal(ros):
    action = pytest.importorskip("control_msgs.action", reason="control_msgs has no wheel")
    from learn_to_look.nodes.common.action_client import ThreadSafeActionClient

    robot = PhysicalRobot(ros, "stretch")
    robot.wait_until_at_rest()
    kind, name = action.FollowJointTrajectory, SERVERS["stretch"][1]["trajectory_action"]
    arm = ThreadSafeActionClient(ros.node, kind, name)
    ros.on_exit(arm.destroy)
    ros.wait_until(arm.server_is_ready)
    lifting = kind.Goal()
    lifting.trajectory.joint_names = ["joint_lift"]
    handle = ros.result(arm.send_goal_async(lifting))
    result = handle.get_result_async()
    robot.wait_for_diagnosis("saccade_planner", "another node has a goal")
    robot.call(Trigger, "stop")
    robot.call(Trigger, "resume")
    assert "another node has a goal" in robot.calibrate().message
    assert not result.done()
    handle.cancel_goal_async()
    assert robot.calibrate(max_fixations=2).fixations == 2
