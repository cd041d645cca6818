"""The safety rules, through the real SDK, judged by what the emulated servos were sent and did."""

import math
import os
import random
import time

import pytest

from learn_to_look.hardware.emulator import EmulatedServo, Faults
from learn_to_look.hardware.joint import Joint, Waypoint
from learn_to_look.hardware.problem import FaultKind

FAMILIES = ["XM430-W350", "MX-28", "AX-12A", "XL-320", "STS3215", "SCS0009"]
MAKERS = pytest.mark.parametrize("model", ["XM430-W350", "STS3215"])


def speeds_rad_s(servo):
    writes = list(servo.writes)
    return [w.value * servo.speed_unit_rad_s for w in writes if w.register == "speed"]


def record_moves(servo):
    ends_rad = []
    servo.on_move = lambda end_rad, _: ends_rad.append(end_rad)
    return ends_rad


@pytest.mark.parametrize(
    "options",
    [
        *({"model": model} for model in FAMILIES),
        {"model": "XL330-M288", "protocol": 1},
        {"model": "AX-18A", "baud_rate": 1_000_000},
    ],
    ids=str,
)
def test_it_takes_hold_without_a_jump_and_then_moves(emulate, drive, options):
    servo = EmulatedServo(1, position_rad=0.4, **options)
    ends_rad = record_moves(servo)
    bench = drive(emulate(servo).port)
    assert bench.fresh(count=3) == pytest.approx(0.4, abs=0.003)
    assert servo["torque_enable"] == 1
    assert ends_rad == pytest.approx([0.4] * len(ends_rad), abs=0.003)
    bench.reach(pan=0.2)
    assert servo.position_rad == pytest.approx(0.2, abs=0.003)


def test_a_lost_first_goal_does_not_let_torque_on(emulate, drive):
    servo = EmulatedServo(1, position_rad=0.4)
    servo.writes_to_drop, ends_rad = 4, record_moves(servo)
    drive(emulate(servo).port).fresh()
    assert ends_rad == pytest.approx([0.4] * len(ends_rad), abs=0.001)


@pytest.mark.parametrize("model", FAMILIES)
def test_limits_and_speed_cap_bind_whatever_is_asked(emulate, drive, model):
    servo = EmulatedServo(1, model)
    servo["min_limit"] = round(servo.model.to_tick(-0.1))
    bench = drive(emulate(servo).port, Joint("pan", 1, (-1.0, 0.15), max_speed_rad_s=1.5))
    bench.fresh()
    for asked, duration_s, reached in [(1e300, 0, 0.15), (-0.9, 1e-9, -0.1), (0.9, -1, 0.15)]:
        bench.move(duration_s, pan=asked)
        bench.until(lambda reached=reached: abs(bench.fresh() - reached) < 0.006)
    bench.move(1e6, pan=0.14)  # so slow that it would round to 0, which means unlimited
    bench.until(lambda: servo["speed"] == 1)
    assert -0.103 <= min(servo.goals_rad) <= max(servo.goals_rad) <= 0.15
    assert 0 < min(speeds_rad_s(servo)) <= max(speeds_rad_s(servo)) <= 1.5
    assert bench.problem("cut short").kind is FaultKind.REFUSED


def test_waypoints_are_followed_in_turn_at_their_own_speeds(emulate, drive):
    servo = EmulatedServo(1)
    bench = drive(emulate(servo).port)
    bench.fresh()
    bench.driver.command({"pan": [Waypoint(0.3, 0.6), Waypoint(-0.1, 0.9)]})
    bench.until(lambda: servo.position_rad < -0.099)
    assert servo.goals_rad[-1] == pytest.approx(-0.1, abs=0.001)
    assert max(servo.goals_rad) == pytest.approx(0.3, abs=0.001)
    assert any(abs(speed - 0.5) < 0.03 for speed in speeds_rad_s(servo))


@pytest.mark.parametrize(
    ("plans", "words"),
    [
        ({"pan": [Waypoint(0.5, 0)], "roll": []}, "no joint 'roll'"),
        ({"pan": [Waypoint(math.nan, 0)]}, "not finite"),
        ({"pan": [Waypoint(0.1, 1), Waypoint(0.2, 1)]}, "do not increase"),
    ],
)
def test_a_bad_command_moves_nothing(emulate, drive, plans, words):
    servo = EmulatedServo(1)
    bench = drive(emulate(servo).port)
    bench.fresh()
    with pytest.raises(ValueError, match=words):
        bench.driver.command(plans)
    bench.fresh(count=3)
    assert set(servo.goals_rad) == {0.0}


@pytest.mark.parametrize("hold", [True, False])
@MAKERS
def test_shutdown_ends_the_move_and_holds_torque_unless_told_not_to(emulate, drive, model, hold):
    servo = EmulatedServo(1, model)
    bench = drive(emulate(servo).port, hold_at_shutdown=hold)
    bench.fresh()
    bench.move(20.0, pan=1.0)
    bench.until(lambda: servo.moving)
    bench.driver.close()
    bench.until(lambda: not servo.moving and servo["torque_enable"] == hold)
    assert servo.position_rad < 0.9


def test_a_restart_keeps_the_goal_of_a_servo_that_sags(emulate, drive):
    servo = EmulatedServo(1, stops_rad=(-1.0, 0.09))
    port = emulate(servo).port
    first = drive(port)
    first.fresh()
    first.move(pan=0.1)
    first.until(lambda: first.fresh() > 0.089)
    first.driver.close()
    drive(port).fresh()
    assert servo.goals_rad[-1] == pytest.approx(0.1, abs=0.001)


@pytest.mark.parametrize(
    ("model", "way"), [("XM430-W350", 1), ("AX-12A", -1), ("STS3215", 1), ("SCS0009", -1)]
)
def test_it_backs_off_from_a_bracket_and_stays_away(emulate, drive, model, way):
    servo = EmulatedServo(1, model, stops_rad=(-0.3, 0.3))
    servo.jitter_ticks = 1
    bench = drive(emulate(servo).port)
    bench.fresh()
    bench.until(lambda: bench.move(pan=0.8 * way) or bench.problems)  # a stream, as in tracking
    assert bench.problem("stalled at").kind is FaultKind.STALL
    bench.until(lambda: abs(servo.position_rad) < 0.28)
    seen = len(servo.goals_rad)
    bench.move(pan=0.9 * way)
    bench.until(lambda: len(servo.goals_rad) > seen)
    assert 0.25 < way * servo.goals_rad[-1] < 0.28


def test_the_slowest_move_and_a_push_at_rest_are_no_stall(emulate, drive):
    slow, pushed = EmulatedServo(1, "AX-12A"), EmulatedServo(2, "AX-12A")
    bench = drive(emulate(slow, pushed).port, Joint("pan", 1), Joint("tilt", 2))
    bench.fresh("tilt")
    bench.move(1000.0, pan=0.5)
    pushed.stops_rad = (0.2, 1.0)
    pushed.turn_by_hand(0.2)
    bench.until(lambda: slow.position_rad > 0.018)
    assert not [problem for problem in bench.problems if problem.kind is FaultKind.STALL]


@pytest.mark.parametrize(
    ("position_rad", "homing_offset", "limits_rad", "words"),
    [
        (1.3, 0, (-1.0, 1.0), "outside its limits"),
        (3.2, 0, (-4.0, 4.0), "across its encoder's wrap"),
        (-3.2, 0, (-4.0, 4.0), "across its encoder's wrap"),
        (3.2, -500, (-4.0, 4.0), "across its encoder's wrap"),  # reads as an innocent 2.4 rad
        (0.0, 0, (3.5, 4.0), "limits lie outside"),
    ],
)
def test_a_bad_starting_pose_is_refused(
    emulate, drive, position_rad, homing_offset, limits_rad, words
):
    servo = EmulatedServo(1, position_rad=position_rad)
    servo["homing_offset"] = homing_offset
    bench = drive(emulate(servo).port, Joint("pan", 1, limits_rad))
    bench.problem(words)
    bench.move(pan=0.0)
    assert bench.problems[-1].kind is FaultKind.REFUSED
    assert not servo.writes
    assert not bench.readings


def test_it_starts_once_the_head_is_turned_inside_its_limits(emulate, drive):
    servo = EmulatedServo(1, position_rad=1.3)
    bench = drive(emulate(servo).port)
    bench.problem("outside its limits")
    bench.move(pan=0.0)
    servo.turn_by_hand(0.5)
    assert bench.fresh(count=5) == pytest.approx(0.5, abs=0.001)


def test_a_silent_servo_is_reported_and_the_other_goes_on(emulate, drive):
    pan, tilt = EmulatedServo(1), EmulatedServo(2)
    bench = drive(emulate(pan, tilt).port, Joint("pan", 1), Joint("tilt", 2))
    bench.fresh("tilt")
    tilt.silent = True
    assert bench.problem("ID 2 does not answer")[:2] == ("tilt", FaultKind.COMMUNICATION)
    bench.reach(pan=0.2)
    assert "tilt" not in bench.readings[-1]
    tilt.silent = False
    assert bench.fresh("tilt") == 0.0


@pytest.mark.parametrize("lost_writes", [0, 1, 12])
@pytest.mark.parametrize("stop", ["at once", "once it is given up", "never"])
@MAKERS
def test_a_servo_whose_replies_are_lost_in_mid_move_is_held(
    emulate, drive, model, stop, lost_writes
):
    servo = EmulatedServo(1, model)
    bench = drive(emulate(servo).port)
    bench.fresh()
    bench.move(20.0, pan=1.0)
    bench.until(lambda: bench.fresh() > 0.01)
    servo.silent, servo.writes_to_drop, silent_rad = True, lost_writes, servo.position_rad
    if stop != "at once":
        bench.problem("does not answer")
    if stop != "never":
        bench.driver.command({"pan": []})
    bench.until(lambda: not servo.moving)
    assert silent_rad - 0.005 < servo.position_rad < 0.5
    assert servo["torque_enable"]


def test_a_servo_that_is_lost_at_rest_is_sent_nothing(emulate, drive):
    """It may come back turned by hand, and a goal turns an AX servo's torque on."""
    servo = EmulatedServo(1, "AX-12A")
    bench = drive(
        emulate(servo, EmulatedServo(2, "AX-12A")).port, Joint("pan", 1), Joint("tilt", 2)
    )
    bench.fresh("pan")
    servo.silent, written = True, len(servo.writes)
    bench.problem("ID 1 does not answer")
    bench.fresh("tilt", count=5)
    assert len(servo.writes) == written


@MAKERS
def test_the_stop_at_shutdown_survives_a_lost_write(emulate, drive, model):
    servo = EmulatedServo(1, model)
    bench = drive(emulate(servo).port)
    bench.fresh()
    bench.move(20.0, pan=1.0)
    bench.until(lambda: bench.fresh() > 0.005)
    servo.writes_to_drop = 2
    bench.driver.close()
    bench.until(lambda: not servo.moving)
    assert servo.position_rad < 0.5


@pytest.mark.parametrize(("offset", "reported_rad"), [(1024, 0.3 + math.pi / 2), (-3000, 0.3)])
def test_a_homing_offset_counts_only_where_the_servo_heeds_it(emulate, drive, offset, reported_rad):
    servo = EmulatedServo(1, position_rad=0.3)
    servo["homing_offset"] = offset
    bench = drive(emulate(servo).port, Joint("pan", 1))
    assert bench.fresh() == pytest.approx(reported_rad, abs=0.002)
    bench.reach(pan=reported_rad + 0.1)
    assert servo.position_rad == pytest.approx(0.4, abs=0.004)


def test_another_programs_bus_watchdog_is_cleared(emulate, drive):
    servo = EmulatedServo(1)
    servo["goal"], servo["torque_enable"], servo["bus_watchdog"] = 2048, 1, 1
    time.sleep(0.03)  # the silence that trips it
    bench = drive(emulate(servo).port)
    bench.fresh()
    bench.reach(pan=0.1)
    assert servo["bus_watchdog"] == 0


@pytest.mark.parametrize("model", ["XM430-W350", "XL-320"])
def test_a_voltage_warning_prevents_neither_the_start_nor_a_revival(emulate, drive, model):
    servo = EmulatedServo(1, model)
    servo.trip("voltage")
    bench = drive(emulate(servo).port)
    bench.problem("reports a fault: supply voltage")
    servo.trip("overload")
    bench.problem("has shut down (overload)")
    bench.fresh()
    bench.reach(pan=0.1)


def test_an_overheated_servo_of_protocol_1_is_left_off_once_it_has_cooled(emulate, drive):
    hot, overloaded = EmulatedServo(1, "MX-28"), EmulatedServo(2, "MX-28")
    bench = drive(emulate(hot, overloaded).port, Joint("pan", 1), Joint("tilt", 2))
    bench.fresh("tilt")
    hot.trip("heat")
    bench.problem("(overheating): remove the cause")
    hot.cool()
    overloaded.trip("overload")
    bench.problem("ID 2 has shut down")
    bench.fresh("tilt", count=30)  # its rest, which began later, is over
    assert hot["torque_limit"] == 0


@pytest.mark.parametrize("model", ["XM430-W350", "MX-28", "STS3215", "SCS0009"])
def test_garbled_and_late_replies_and_lost_writes_are_retried(emulate, drive, model):
    servo = EmulatedServo(1, model)
    wire = emulate(servo)
    wire.faults = Faults(corrupt=0.1, late=0.1)
    bench = drive(wire.port)
    bench.fresh()
    for goal in [0.3, -0.2, 0.1, -0.3, 0.2]:
        servo.writes_to_drop = 1
        bench.reach(pan=goal)
    assert bench.driver.bus.bad_replies > 0
    assert all(abs(reading["pan"]) <= 0.3 + servo.model.tick_rad / 2 for reading in bench.readings)


def test_an_overload_is_reported_and_the_move_is_not_resumed(emulate, drive):
    servos = [EmulatedServo(1), EmulatedServo(2, "XL-320")]
    _overload_and_recover(emulate, drive, servos)


def test_an_overload_on_protocol_1(emulate, drive):
    servos = [EmulatedServo(1, "MX-28"), EmulatedServo(2, "XL430-W250", protocol=1)]
    _overload_and_recover(emulate, drive, servos)


def test_an_overload_of_feetech_servos(emulate, drive):
    servos = [EmulatedServo(1, "STS3215"), EmulatedServo(2, "SCS0009")]
    _overload_and_recover(emulate, drive, servos)


def test_an_overheated_feetech_servo_is_left_off_until_its_power_is_cycled(emulate, drive):
    hot, other = EmulatedServo(1, "STS3215"), EmulatedServo(2, "STS3215")
    bench = drive(emulate(hot, other).port, Joint("pan", 1), Joint("tilt", 2))
    bench.fresh("tilt")
    hot.trip("heat")
    bench.problem("(overheating): remove the cause")
    hot.cool()
    bench.fresh("tilt", count=60)  # it has been tried twice more
    assert hot["torque_enable"] == 0
    hot.restart()
    assert bench.fresh("pan") == 0.0


@pytest.mark.parametrize("phase", [0x0C, 0x08], ids=["a tick a second", "fifty"])
def test_the_speed_cap_holds_in_either_unit_of_an_sts_servo(emulate, drive, phase):
    servo = EmulatedServo(1, "STS3215")
    servo["phase"] = phase
    bench = drive(emulate(servo).port, Joint("pan", 1, max_speed_rad_s=0.7))
    bench.fresh()
    bench.reach(pan=0.1)
    assert 0.62 < max(speeds_rad_s(servo)) <= 0.7


def test_an_sts_servo_has_its_zero_where_its_offset_puts_it(emulate, drive):
    servo = EmulatedServo(1, "STS3215", position_rad=0.3)
    servo["offset"] = 0x800 | 1024  # minus a quarter turn
    bench = drive(emulate(servo).port, Joint("pan", 1))
    assert bench.fresh() == pytest.approx(0.3 + math.pi / 2, abs=0.002)
    bench.reach(pan=0.4 + math.pi / 2)
    assert servo.position_rad == pytest.approx(0.4, abs=0.004)


def test_an_sts_servo_that_counts_whole_turns_is_left_alone_outside_the_first(emulate, drive):
    servo = EmulatedServo(1, "STS3215", position_rad=-3.2)
    servo["phase"] |= 0b1_0000
    drive(emulate(servo).port, Joint("pan", 1)).problem("is at -3.2 rad, across")
    assert not servo.writes


@pytest.mark.parametrize("model", ["XM430-W350", "STS3215", "SCS0009"])
def test_a_flood_of_wild_goals_passes_no_limit_and_a_stop_ends_it(emulate, drive, model):
    servo, rng = EmulatedServo(1, model), random.Random(0)
    wire = emulate(servo)
    bench = drive(wire.port, Joint("pan", 1, (-0.4, 0.3), max_speed_rad_s=1.0))
    bench.fresh()
    wire.faults = Faults(corrupt=0.05)
    for _ in range(300):
        bench.move(rng.uniform(-0.1, 0.1), pan=rng.uniform(-9, 9))
        time.sleep(0.001)
    bench.driver.command({"pan": []})
    bench.fresh(count=3)
    bench.until(lambda: not servo.moving)
    assert -0.4 <= min(servo.goals_rad) <= max(servo.goals_rad) <= 0.3
    assert 0 < min(speeds_rad_s(servo)) <= max(speeds_rad_s(servo)) <= 1.0


def _overload_and_recover(emulate, drive, servos):
    bench = drive(emulate(*servos).port, Joint("pan", 1), Joint("tilt", 2))
    bench.fresh("tilt")
    bench.move(20.0, pan=1.0, tilt=1.0)
    bench.until(lambda: all(servo.moving for servo in servos))
    for servo in servos:
        servo.trip("overload")
    stopped_rad = [servo.position_rad for servo in servos]
    for servo in servos:
        assert bench.problem(f"ID {servo.id} has shut down (overload)").kind is FaultKind.ALERT
    after_rad = [bench.fresh(joint, count=3) for joint in ("pan", "tilt")]
    assert after_rad == pytest.approx(stopped_rad, abs=0.004)
    bench.reach(pan=-0.1, tilt=-0.1)


def test_an_overheated_servo_is_left_off_and_a_mere_alert_is_not(emulate, drive):
    hot, low = EmulatedServo(1), EmulatedServo(2)
    bench = drive(emulate(hot, low).port, Joint("pan", 1), Joint("tilt", 2))
    bench.fresh("tilt")
    hot.trip("heat")
    low.trip("voltage")
    bench.problem("(overheating): remove the cause")
    bench.problem("ID 2 reports a fault: supply voltage")
    bench.reach(tilt=0.2)
    assert hot["torque_enable"] == 0
    hot.restart()
    assert bench.fresh("pan") == 0.0


@pytest.mark.parametrize("model", ["XM430-W350", "MX-28", "STS3215"])
def test_after_a_dip_in_the_supply_it_holds_where_it_is(emulate, drive, model):
    servo = EmulatedServo(1, model, position_rad=0.3)
    bench = drive(emulate(servo).port)
    bench.fresh()
    ends_rad = record_moves(servo)
    servo.restart()
    bench.problem("has restarted")
    bench.fresh()
    assert servo["torque_enable"] == 1
    assert ends_rad == pytest.approx([0.3] * len(ends_rad), abs=0.002)


@MAKERS
def test_it_reconnects_after_unplugging_and_drops_what_was_asked_meanwhile(emulate, drive, model):
    servo = EmulatedServo(1, model)
    wire = emulate(servo)
    bench = drive(wire.port)
    bench.fresh()
    wire.unplug()
    assert bench.problem("plug the adapter in").kind is FaultKind.COMMUNICATION
    told = len(bench.problems)
    bench.move(pan=0.9)
    assert {problem.kind for problem in bench.problems[told:]} == {FaultKind.COMMUNICATION}
    wire.plug()
    assert bench.fresh(count=5) == 0.0
    bench.reach(pan=0.1)


def test_unacknowledged_writes_work(emulate, drive):
    servo = EmulatedServo(1, "AX-12A")
    servo["status_return_level"] = 1
    bench = drive(emulate(servo).port)
    bench.fresh()
    bench.reach(pan=0.1)
    assert servo.position_rad == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize(
    ("model", "registers", "words"),
    [
        ("XM430-W350", {"mode": 1}, "set position mode, 3"),
        ("XM430-W350", {"mode": 4}, "set position mode, 3"),
        ("XL-320", {"mode": 1}, "set position mode, 2"),
        ("AX-12A", {"max_limit": 0}, "wheel or multi-turn mode: set its angle limits"),
        ("MX-28", {"min_limit": 4095}, "wheel or multi-turn mode: set its angle limits"),
        ("STS3215", {"mode": 1}, "set position mode, 0, with Feetech's"),
        ("STS3215", {"max_limit": 0}, "wheel or multi-turn mode: set its angle limits"),
        ("SCS0009", {"max_limit": 0}, "wheel or multi-turn mode: set its angle limits"),
        ("STS3215", {"model_number": 11272}, "unknown model number 11272"),
        ("XM430-W350", {"drive_mode": 4}, "time-based profile"),
        ("XM430-W350", {"status_return_level": 0}, "set its status return level"),
        ("XM430-W350", {"model_number": 54024}, "unknown model number 54024"),
    ],
)
def test_a_servo_that_is_set_up_wrongly_is_named_and_left_alone(
    emulate, drive, model, registers, words
):
    servo = EmulatedServo(1, model)
    for register, value in registers.items():
        servo[register] = value
    drive(emulate(servo).port).problem(words)
    assert not servo.writes


@pytest.mark.parametrize(
    ("servo_id", "options", "words"),
    [
        (1, {"baud_rate": 115200}, "answer at 57600 baud, protocol 2"),
        (1, {"protocol": 1}, "answer at 57600 baud, protocol 2"),
        (3, {}, "no servo with ID 1 answers"),
    ],
)
def test_a_wrong_baud_rate_protocol_or_id_is_named(emulate, drive, servo_id, options, words):
    servo = EmulatedServo(servo_id)
    drive(emulate(servo).port, **options).problem(words)
    assert not servo.writes


def test_a_wrong_port_is_named(drive, tmp_path):
    (tmp_path / "notes").write_text("mine")
    drive(tmp_path / "absent").problem("absent does not exist")
    drive(tmp_path / "notes").problem("notes is not a working serial port")
    assert (tmp_path / "notes").read_text() == "mine"


def test_no_permission_is_named(emulate, drive):
    port = emulate(EmulatedServo(1)).port
    os.chmod(port, 0)
    user = os.geteuid()
    os.seteuid(user or 65534)  # nothing is closed to root
    try:
        bench = drive(port)
        assert "usermod -aG dialout" in bench.problem("no permission").message
        bench.driver.close()
    finally:
        os.seteuid(user)


def test_a_second_driver_is_locked_out(emulate, drive):
    port = emulate(EmulatedServo(1)).port
    first = drive(port)
    first.fresh()
    second = drive(port, baud_rate=9600)
    second.problem("in use by another program")
    first.reach(pan=0.1)
    assert not second.readings
