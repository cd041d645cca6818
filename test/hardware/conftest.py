"""Emulated buses, and the driver on them through the real SDK."""

import time
from contextlib import ExitStack, closing

import pytest

from learn_to_look.hardware.driver import Driver
from learn_to_look.hardware.emulator import EmulatedBus
from learn_to_look.hardware.joint import Joint, Waypoint


class Bench:
    """A driver, and all that it has reported."""

    def __init__(self, port, joints, **options):
        self.readings, self.problems = [], []
        self.driver = Driver(port, joints, self.readings.append, self.problems.append, **options)

    def until(self, condition, timeout_s=30.0):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            self.driver.check()
            assert time.monotonic() < deadline, f"timed out after {self.problems[-3:]}"
            time.sleep(0.005)
        return value

    def fresh(self, joint="pan", count=1):
        """The last of the joint's next readings."""
        seen = len(self.readings)
        self.until(lambda: sum(joint in reading for reading in self.readings[seen:]) >= count)
        return next(reading[joint] for reading in reversed(self.readings) if joint in reading)

    def move(self, duration_s=0.0, **angles_rad):
        self.driver.command({name: [Waypoint(a, duration_s)] for name, a in angles_rad.items()})

    def reach(self, **angles_rad):
        self.move(**angles_rad)
        for joint, angle_rad in angles_rad.items():
            self.until(lambda j=joint, a=angle_rad: abs(self.fresh(j) - a) < 0.003)

    def problem(self, words):
        return self.until(lambda: next((t for t in self.problems if words in t.message), None))


@pytest.fixture
def tidying():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def emulate(tidying, tmp_path):
    """Puts servos on a bus. No test may ever have written to their EEPROM."""
    everyone = []

    def emulate(*servos):
        everyone.extend(servos)
        return tidying.enter_context(closing(EmulatedBus(tmp_path / "ttyUSB0", servos)))

    yield emulate
    assert not [write for servo in everyone for write in list(servo.writes) if write.eeprom]


@pytest.fixture
def drive(tidying):
    """Starts a driver on a port; by default for the joint "pan", ID 1, within one radian."""

    def drive(port, *joints, **options):
        bench = Bench(str(port), joints or [Joint("pan", 1, (-1.0, 1.0))], **options)
        tidying.callback(bench.driver.close)
        return bench

    return drive
