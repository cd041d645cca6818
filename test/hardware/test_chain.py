"""Every link between a look_at and the picture, each in a process of its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")

from hardware.chain import Eye, check_goals, wait_for_followers

from learn_to_look.hardware.emulator import EmulatedServo, Faults
from learn_to_look.nodes.servo_emulator import publish_horns


def test_two_eyes_on_one_bus_of_protocol_2_land_within_twice_the_floor(ros, tmp_path):
    joints = ["left_pan", "left_tilt", "right_pan", "right_tilt"]
    bus = {"port": tmp_path / "ttyUSB0", "joints": joints, "ids": [1, 2, 3, 4]}
    ros.start("servo_emulator", servo_model="XM430-W350", **bus)
    ros.start("dynamixel_driver", protocol=2, **bus)
    eyes = Eye(ros, "left", joints[:2], seed=1), Eye(ros, "right", joints[2:], seed=2)
    wait_for_followers(ros, 2)

    def learn_and_look(eye):
        outcome = eye.calibrate()
        assert outcome.success, outcome.message
        assert eye.miss_over_floor() < 2
        eye.check_what_was_learned()

    with ThreadPoolExecutor(2) as both:
        list(both.map(learn_and_look, eyes))


def test_a_noisy_bus_of_protocol_1_lands_though_its_driver_is_killed(ros, emulate):
    servos = [EmulatedServo(1, "MX-28"), EmulatedServo(2, "MX-28")]
    horns = publish_horns(ros.node, ["pan", "tilt"], servos)
    wire = emulate(*servos)
    wire.faults = Faults(corrupt=0.05, late=0.05)
    driver, eye = ros.start("dynamixel_driver", port=wire.port, protocol=1), Eye(ros)
    ros.wait_until(horns.get_subscription_count, "the simulator to follow the horns")
    eye.wait_until_at_rest()

    calibration = eye.start_calibration()
    ros.wait_until(lambda: len(eye.learned()) >= 3 and servos[0].moving, "a fourth move")
    driver.kill()
    ros.wait_until(lambda: not eye.at_rest[-1].data and not servos[0].moving)
    driver.start()
    outcome = eye.outcome(calibration)
    if not outcome.success:  # whether it outlasts the restart depends on how quick that is
        assert "joint_states" in outcome.message or "driver" in outcome.message
        outcome = eye.calibrate()
    assert outcome.success, outcome.message

    assert eye.miss_over_floor() < 2
    eye.check_what_was_learned()
    check_goals(servos)
