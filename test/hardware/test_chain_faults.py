"""Faults of the servos and their bus, as the caller of look_at and the learner meet them.

After each, no goal has left the limits, no bad frame has been learned from, and the head lands.
"""

import math
import time
from contextlib import closing

import pytest

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")

from hardware.chain import Eye, check_goals
from learn_to_look_interfaces.srv import LookAt
from std_srvs.srv import Trigger

from learn_to_look import Quality
from learn_to_look.hardware.emulator import EmulatedBus, EmulatedServo
from learn_to_look.nodes.servo_emulator import publish_horns

FREE = (-math.inf, math.inf)


class Rig:
    def __init__(self, ros, wire):
        self.ros, self.wire, self.pan = ros, wire, wire.servos[0]
        horns = publish_horns(ros.node, ["pan", "tilt"], wire.servos)
        ros.start("dynamixel_driver", port=wire.port)
        self.eye = Eye(ros)
        ros.wait_until(horns.get_subscription_count, "the simulator to follow the horns")

    def start_turn(self, pan_rad, **fields):
        x, y = math.cos(pan_rad), math.sin(pan_rad)
        kind = LookAt.Request.DIRECTION
        return self.ros.call_async(LookAt, "look_at", kind=kind, x=x, y=y, **fields)

    def turn(self, pan_rad):
        return self.ros.result(self.start_turn(pan_rad))

    def interrupt_a_turn(self, accident):
        """The answer to a slow look that met with the accident."""
        answer = self.start_turn(-0.5, max_speed_rad_s=0.2)
        self.ros.wait_until(lambda: self.pan.position_rad < -0.1 or answer.done())
        assert not answer.done(), answer.result().message
        accident()
        return self.ros.result(answer)

    def come_home(self):
        def lands():
            answer = self.turn(0.0)
            print(answer.message)  # shown if the test fails
            return answer.status == LookAt.Response.REACHED

        self.ros.wait_until(lands, "the head to recover")


@pytest.fixture(scope="module", params=["XM430-W350", "STS3215"])
def calibrated_rig(sandbox_type, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("chain")
    wire = EmulatedBus(folder / "ttyUSB0", [EmulatedServo(i, request.param) for i in (1, 2)])
    with sandbox_type(folder) as ros, closing(wire):
        rig = Rig(ros, wire)
        assert rig.eye.calibrate().success
        rig.come_home()
        yield rig
    assert "Traceback" not in ros.logs()


@pytest.fixture
def rig(calibrated_rig):
    yield calibrated_rig
    for servo in calibrated_rig.wire.servos:
        servo.stops_rad, servo.jitter_ticks, servo.echoes, servo.silent = FREE, 0, False, False
    calibrated_rig.come_home()
    calibrated_rig.eye.call(Trigger, "resume")  # forgets obstacles
    calibrated_rig.eye.check_what_was_learned()
    check_goals(calibrated_rig.wire.servos)


def is_fault(answer, words):
    return answer.status == answer.FAULT and words in answer.message


def test_it_backs_off_from_a_bracket_and_stays_away(rig):
    rig.pan.stops_rad = (-1.0, 0.3)
    assert is_fault(answer := rig.turn(0.5), "stalled"), answer.message
    rig.ros.wait_until(lambda: rig.pan.position_rad < 0.29, "the head to back off")
    seen = len(rig.pan.goals_rad)
    assert rig.turn(0.5).status in (answer.UNREACHABLE, answer.FAULT)
    assert rig.turn(0.5).status == answer.UNREACHABLE
    assert all(goal < 0.29 for goal in rig.pan.goals_rad[seen:])


def test_feedback_that_never_settles_ends_the_wait(rig):
    rig.pan.jitter_ticks = 60
    answer = rig.turn(-0.3)
    assert "out of time" not in answer.message
    assert answer.status == answer.FAULT or answer.measured_error_rad < 0.01, answer.message


def test_feedback_that_stops_ends_the_move(rig):
    answer = rig.interrupt_a_turn(lambda: setattr(rig.pan, "silent", True))
    assert is_fault(answer, "ID 1 does not answer"), answer.message
    rig.ros.wait_until(lambda: not rig.pan.moving, "the servo to halt")
    assert rig.pan.position_rad > -0.45


@pytest.mark.parametrize("free_rad", [0.0, 0.15])
def test_a_jammed_servo_that_echoes_its_goal_is_not_believed(rig, free_rad):
    for servo in rig.wire.servos:  # or a tick of the tilt would move the picture now and then
        servo.echoes = True
        servo.stops_rad = servo.position_rad - free_rad, servo.position_rad + free_rad
    answer = rig.turn(-0.3)
    if free_rad:  # one such picture could also mean that the base has turned
        assert answer.status == answer.UNVERIFIED and Quality.DISPLACED.value in answer.message
    else:
        assert answer.status == answer.FAULT, answer.message
    assert "out of time" not in answer.message


def test_an_overload_is_told_to_the_caller(rig):
    def overload():
        while rig.pan["torque_enable"]:  # a move's next goal ends a Feetech servo's protection
            rig.pan.trip()
            time.sleep(0.1)

    answer = rig.interrupt_a_turn(overload)
    assert is_fault(answer, "overload"), answer.message


def test_an_unplugged_adapter_is_told_to_the_caller(rig):
    answer = rig.interrupt_a_turn(rig.wire.unplug)
    rig.wire.plug()
    assert is_fault(answer, "plug the adapter in"), answer.message
    rig.come_home()
    assert rig.turn(-0.5).status == answer.REACHED  # where it broke off is no obstacle


def test_stop_halts_the_servo_on_its_way(rig):
    answer = rig.interrupt_a_turn(lambda: rig.eye.call(Trigger, "stop"))
    rig.ros.wait_until(lambda: not rig.pan.moving, "the servo to halt")
    rig.eye.call(Trigger, "resume")
    assert answer.status == answer.STOPPED
    assert rig.pan.position_rad > -0.45


def test_a_head_that_is_found_outside_its_limits_is_not_moved(rig):
    rig.wire.unplug()
    rig.pan.restart()
    rig.pan.turn_by_hand(3.0)  # perhaps by way of the encoder's wrap, with its cable wound up
    rig.wire.plug()
    rig.ros.wait_until(lambda: rig.pan["torque_enable"], "the driver to take hold")
    rig.eye.wait_until_at_rest()
    answer, position_rad = rig.turn(0.0), rig.pan.position_rad

    rig.pan.restart()
    rig.pan.turn_by_hand(0.0)
    rig.pan.writes.clear()  # of the goal that held it where it was found
    assert is_fault(answer, "limits"), answer.message
    assert position_rad == pytest.approx(3.0, abs=0.01)
