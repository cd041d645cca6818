"""The driver as a ROS node in a process of its own, on an emulated bus."""

import math

import pytest

from learn_to_look.hardware.emulator import EmulatedServo

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from hardware.chain import wait_for_followers
from learn_to_look_interfaces.msg import JointFault
from rclpy.duration import Duration
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint


def trajectory(names, positions, duration_s=0.0):
    duration = Duration(seconds=duration_s).to_msg()
    point = JointTrajectoryPoint(positions=positions, time_from_start=duration)
    return JointTrajectory(joint_names=names, points=[point])


def status_with(ros, reports, words):
    def latest():
        return next((r.status[0] for r in reports[-1:] if words in r.status[0].message), None)

    return ros.wait_until(latest, f"diagnostics that say {words!r}")


def test_it_moves_named_joints_stops_refuses_and_holds_at_the_end(ros, emulate):
    servos = pan, tilt, lid = [EmulatedServo(i, position_rad=0.1) for i in (4, 9, 2)]
    states, faults = ros.listen(JointState, "joint_states"), ros.listen(JointFault, "joint_faults")
    reports = ros.listen(DiagnosticArray, "/diagnostics")
    driver = ros.start(
        "dynamixel_driver",
        port=emulate(*servos).port,
        joints=["pan", "tilt", "lid"],
        ids=[4, 9, 2],
        lower_limits_rad=[-1, -1, -1],
        upper_limits_rad=[1.0, 0.3, 1.0],
    )
    commands = ros.publisher(JointTrajectory, "joint_trajectory")
    status = status_with(ros, reports, "connected at 57600 baud, protocol 2")
    assert status.values[1].value == "XM430-W350, ID 9, -0.999 to 0.299 rad"

    commands.publish(trajectory(["tilt", "pan"], [0.9, -0.2]))
    expected = pytest.approx([-0.2, 0.3, 0.1], abs=0.002)
    ros.wait_until(lambda: states and list(states[-1].position) == expected, "the move")
    assert states[-1].name == ["pan", "tilt", "lid"]
    assert max(tilt.goals_rad) <= 0.3
    ros.wait_until(lambda: any("cut short" in fault.message for fault in faults))

    for bad, words in [
        (trajectory(["lid", "neck"], [0.5, 0.5]), "no joint 'neck'"),
        (trajectory(["lid", "pan"], [0.5, math.nan]), "not finite"),
        (trajectory(["lid", "pan"], [0.5]), "one position for each"),
        (trajectory(["lid", "lid"], [0.5, 0.6]), "twice"),
    ]:
        commands.publish(bad)
        ros.wait_until(lambda w=words: w in faults[-1].message, words)
        assert faults[-1].kind == JointFault.REFUSED
    assert lid.goals_rad == pytest.approx([0.1] * len(lid.goals_rad), abs=0.001)

    commands.publish(trajectory(["pan"], [1.0], duration_s=50.0))
    ros.wait_until(lambda: pan.moving)
    commands.publish(JointTrajectory())
    ros.wait_until(lambda: not pan.moving, "the stop")
    assert pan.position_rad < 0.5

    assert driver.interrupt() == 0
    assert [servo["torque_enable"] for servo in servos] == [1, 1, 1]


def test_it_waits_for_its_port_and_reports_each_problem(ros, emulate):
    servos = [EmulatedServo(1, "AX-12A", stops_rad=(-1.0, 0.1)), EmulatedServo(2, "AX-12A")]
    wire = emulate(*servos)
    wire.unplug()
    faults = ros.listen(JointFault, "joint_faults")
    reports = ros.listen(DiagnosticArray, "/diagnostics")
    driver = ros.start("dynamixel_driver", port=wire.port)
    commands = ros.publisher(JointTrajectory, "joint_trajectory")
    assert status_with(ros, reports, "plug the adapter in").level == DiagnosticStatus.ERROR
    assert "plug the adapter in" in driver.log

    wire.plug()
    assert status_with(ros, reports, "protocol 1").level == DiagnosticStatus.OK
    commands.publish(trajectory(["pan"], [0.5]))
    ros.wait_until(lambda: faults and faults[-1].kind == JointFault.STALL, "a stall")
    assert faults[-1].joint_name == "pan"
    servos[1].trip("heat")
    assert status_with(ros, reports, "overheating").level == DiagnosticStatus.ERROR
    ros.wait_until(lambda: (faults[-1].joint_name, faults[-1].kind) == ("tilt", JointFault.ALERT))


@pytest.mark.parametrize(
    ("executable", "parameters", "words"),
    [
        ("dynamixel_driver", {"ids": [1]}, "ids: give one value for each of the 2 joints"),
        ("dynamixel_driver", {"ids": [1, 1]}, "ids: give each joint an ID of its own"),
        (
            "dynamixel_driver",
            {"lower_limits_rad": [1, 0], "upper_limits_rad": [0, 1]},
            "limit of pan",
        ),
        ("servo_emulator", {"servo_model": "SG90"}, "model: 'SG90' is none of"),
    ],
)
def test_a_bad_parameter_stops_the_start_by_name(ros, tmp_path, executable, parameters, words):
    node = ros.start(executable, port=tmp_path / "ttyUSB0", **parameters)
    ros.wait_until(lambda: node.process.poll() is not None, "the refusal")
    assert node.process.returncode == 2
    assert words in node.log


def test_the_emulator_node_tells_the_simulator_where_its_horns_go(ros, tmp_path):
    port = tmp_path / "ttyUSB0"
    horns, states = (
        ros.listen(JointTrajectory, "horn_trajectory"),
        ros.listen(JointState, "joint_states"),
    )
    emulator = ros.start("servo_emulator", port=port, servo_model="MX-28")
    ros.start("dynamixel_driver", port=port)
    commands = ros.publisher(JointTrajectory, "joint_trajectory")
    ros.wait_until(lambda: states and len(states[-1].name) == 2, "both joints")
    wait_for_followers(ros, 1)
    commands.publish(trajectory(["tilt"], [0.4], duration_s=0.5))
    ros.wait_until(lambda: horns and horns[-1].points[0].positions[0] > 0.39, "the horn")
    assert horns[-1].joint_names == ["tilt"]
    duration = Duration.from_msg(horns[-1].points[0].time_from_start)
    assert duration.nanoseconds / 1e9 == pytest.approx(0.5, abs=0.02)
    assert emulator.interrupt() == 0
    assert not port.is_symlink()
