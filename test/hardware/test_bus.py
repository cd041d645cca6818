"""The emulator's packets against the manuals' examples, and the bus and scan against them."""

import os
import threading
import time
import tty
from contextlib import closing, suppress

import dynamixel_sdk as sdk
import pytest

from learn_to_look.hardware.bus import Bus, Line
from learn_to_look.hardware.emulator import EmulatedBus, EmulatedServo, Faults
from learn_to_look.hardware.emulator.packets import Request, status_packet, take_request
from learn_to_look.hardware.problem import BusError, ReplyError
from learn_to_look.hardware.scan import LINES, scan


def test_requests_are_found_among_noise_and_bad_checks():
    pings = "FFFF010201FB", "FFFFFD0001030001194E"
    stream = bytearray.fromhex(f"00FF FFFF010201FA {pings[0]} 55 {pings[1]} FFFFFD")
    assert take_request(stream) == Request(1, 1, 1, b"")
    assert take_request(stream) == Request(2, 1, 1, b"")
    assert take_request(stream) is None


def test_status_packets_are_those_of_the_manual():
    assert status_packet(1, 1, 0, b"") == bytes.fromhex("FFFF010200FC")
    reply = status_packet(2, 1, 0, bytes.fromhex("060426"))
    assert reply == bytes.fromhex("FFFFFD00 01 0700 55 00 060426 655D")


@pytest.mark.parametrize(
    ("model", "number", "protocol", "goal_address"), [("MX-28", 29, 1, 30), ("XL-320", 350, 2, 30)]
)
def test_the_plain_sdk_can_use_the_emulator(emulate, model, number, protocol, goal_address):
    servo = EmulatedServo(7, model)
    port, packets = sdk.PortHandler(emulate(servo).port), sdk.PacketHandler(protocol)
    port.setBaudRate(57600)
    port.tx_time_per_byte = 1000  # patience, for a loaded machine
    assert packets.ping(port, 7) == (number, sdk.COMM_SUCCESS, 0)
    assert packets.write2ByteTxRx(port, 7, goal_address, 600) == (sdk.COMM_SUCCESS, 0)
    assert packets.write2ByteTxRx(port, 7, goal_address, 5000)[1] != 0
    assert packets.read2ByteTxRx(port, 7, goal_address) == (600, sdk.COMM_SUCCESS, 0)
    port.closePort()


def test_a_reply_that_holds_a_header_is_stuffed_and_restored(emulate):
    servo = EmulatedServo(1)
    servo["homing_offset"] = 0x00FDFFFF
    with closing(Bus(emulate(servo).port)) as bus:
        assert bus.read(1, 20, 4, attempts=20).data == b"\xff\xff\xfd\x00"


@pytest.mark.parametrize(("model", "protocol"), [("XM430-W350", 2), ("MX-28", 1)])
@pytest.mark.parametrize("late_by_s", [0.04, 0.06])
def test_a_late_reply_is_never_taken_for_the_next(emulate, model, protocol, late_by_s):
    """With the SDK 4.0.3 alone, each read after a late reply gets its predecessor's value."""
    servo = EmulatedServo(1, model)
    wire = emulate(servo)
    wire.faults = Faults(corrupt=0.1, late=0.3, late_by_s=late_by_s)
    number = servo["model_number"].to_bytes(2, "little")
    with closing(Bus(wire.port)) as bus:
        bus.tune(Line(57600, protocol))
        for _ in range(8):
            assert bus.read(1, 0, 2, attempts=30).data == number
            assert bus.read(1, 2, 1, attempts=30).data == b"\0"
        assert bus.bad_replies > 0


def test_a_reply_left_waiting_is_dropped_before_the_next_request(emulate):
    servo = EmulatedServo(1)
    wire = emulate(servo)
    wire.faults = Faults(late=1.0, late_by_s=0.3)
    with closing(Bus(wire.port)) as bus:
        with pytest.raises(ReplyError):
            bus.read(1, 11, 1, attempts=1)
        while not bus._port.getBytesAvailable():
            time.sleep(0.01)
        wire.faults, servo["mode"] = Faults(), 4
        assert bus.read(1, 11, 1, attempts=20).data == b"\4"


def test_a_device_that_never_stops_talking_does_not_hold_the_bus():
    wire, device = os.openpty()
    tty.setraw(device)
    os.set_blocking(wire, False)
    done = threading.Event()

    def chatter():
        while not done.wait(0.0002):
            with suppress(BlockingIOError):
                os.write(wire, b"$GPGGA,123519,4807.038,N\r\n" * 20)

    talker = threading.Thread(target=chatter)
    talker.start()
    try:
        with closing(Bus(os.ttyname(device))) as bus:
            assert not bus.answers(1)
    finally:
        done.set()
        talker.join()
        os.close(wire)
        os.close(device)


def test_scan_lists_each_servo_and_writes_nothing(emulate):
    stranger = EmulatedServo(9, baud_rate=1_000_000)
    stranger["model_number"] = 4242
    servos = [
        EmulatedServo(1, "XL430-W250"),
        EmulatedServo(252, "XL-320", baud_rate=1_000_000),
        EmulatedServo(0, "AX-12A", baud_rate=1_000_000),
        EmulatedServo(5, "XM430-W350", protocol=1),
        EmulatedServo(3, "STS3215"),
        EmulatedServo(4, "SCS0009"),
        stranger,
    ]
    assert [str(found) for found in scan(emulate(*servos).port, LINES[:4])] == [
        "XL430-W250: ID 1, 57600 baud, protocol 2",
        "XM430-W350: ID 5, 57600 baud, protocol 1",
        "unsupported model number 4242: ID 9, 1000000 baud, protocol 2",
        "XL-320: ID 252, 1000000 baud, protocol 2",
        "AX-12A: ID 0, 1000000 baud, protocol 1",
        "STS3215: ID 3, 1000000 baud, protocol 1",
        "SCS0009: ID 4, 1000000 baud, protocol 1",
    ]
    assert not any(servo.writes for servo in servos)


def test_a_sweep_keeps_replies_that_arrive_between_its_reads(emulate):
    """An adapter hands replies over when it pleases, which may be just before the next ping."""
    ids = list(range(0, 200, 4))
    wire = emulate(*map(EmulatedServo, ids))
    wire.faults = Faults(late=1.0, late_by_s=0.016)
    with closing(Bus(wire.port)) as bus:
        ping = bus._packet
        bus._packet = lambda *fields: time.sleep(0.005) or ping(*fields)  # a busy machine
        assert bus.sweep() == ids


def test_scan_explains_silence_and_a_shared_id(emulate):
    port = emulate(*[EmulatedServo(1, baud_rate=4_000_000) for _ in range(2)]).port
    with pytest.raises(BusError, match="power supply"):
        list(scan(port, [Line(3_000_000, 2)]))
    (found,) = scan(port, [Line(4_000_000, 2)])
    assert "share that ID" in str(found)


def test_the_emulator_never_replaces_a_file_or_a_real_port(tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "file")
    for name in ("file", "link"):
        with pytest.raises(ValueError, match="exists already"):
            EmulatedBus(tmp_path / name, [])
        assert (tmp_path / name).read_text() == "mine"
