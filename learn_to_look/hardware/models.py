"""The servo models that the driver knows, and where each keeps its registers."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

_RPM = math.tau / 60  # in rad/s


class Register(NamedTuple):
    """A number in a control table."""

    address: int
    size: int
    order: Literal["little", "big"] = "little"
    has_sign_bit: bool = False  # its top bit is the sign, and the rest the magnitude

    @property
    def end(self) -> int:
        return self.address + self.size

    def decode(self, block: bytes, start: int = 0) -> int:
        """Returns its value in a block that was read from `start`.

        A register of four bytes holds a two's complement.
        """
        raw = block[self.address - start : self.end - start]
        value = int.from_bytes(raw, self.order, signed=self.size == 4)
        sign_bit = 1 << (8 * self.size - 1)
        if self.has_sign_bit and value >= sign_bit:
            return -(value - sign_bit)
        return value

    def encode(self, value: int) -> bytes:
        return value.to_bytes(self.size, self.order)


DYNAMIXEL_NUMBER = Register(0, 2)  # where every Dynamixel has its model number


@dataclass(frozen=True)
class Table:
    """One family's control table. A register that the family lacks is None.

    Speed and goal are adjacent, except that Feetech has a time between them, which must be zero.
    """

    servo_id: Register
    torque: Register
    speed: Register
    goal: Register
    position: Register
    lowest: Register
    highest: Register
    settings_size: int  # bytes from address 0 that hold every register except the three of motion
    fault_bits: dict[int, str]
    shutdown: Register  # which of those bits cut the power; the others only warn
    faults: Register | None = None  # without it, each reply's error byte holds the faults
    mode: Register | None = None
    position_mode: int = 0
    drive_mode: Register | None = None
    homing_offset: Register | None = None
    watchdog: Register | None = None
    torque_limit: Register | None = None
    max_torque: Register | None = None
    phase: Register | None = None  # one of its bits chooses the unit of speed
    model_number: Register = DYNAMIXEL_NUMBER
    max_speed: int = 1023
    tool: str = "ROBOTIS's Dynamixel Wizard"  # the program that changes its settings

    def fault_names(self, mask: int) -> tuple[str, ...]:
        """Returns the names of the faults whose bits are set."""
        return tuple(name for bit, name in self.fault_bits.items() if mask & (1 << bit))


_AX_MX = Table(
    servo_id=Register(3, 1),
    torque=Register(24, 1),
    speed=Register(32, 2),
    goal=Register(30, 2),
    position=Register(36, 2),
    lowest=Register(6, 2),
    highest=Register(8, 2),
    settings_size=36,
    fault_bits={0: "supply voltage", 2: "overheating", 5: "overload"},
    shutdown=Register(18, 1),
    torque_limit=Register(34, 2),
    max_torque=Register(14, 2),
)
_XL320 = Table(
    servo_id=Register(3, 1),
    torque=Register(24, 1),
    speed=Register(32, 2),
    goal=Register(30, 2),
    position=Register(37, 2),
    lowest=Register(6, 2),
    highest=Register(8, 2),
    settings_size=51,
    fault_bits={0: "overload", 1: "overheating", 2: "supply voltage"},
    shutdown=Register(18, 1),
    faults=Register(50, 1),
    mode=Register(11, 1),
    position_mode=2,
    torque_limit=Register(35, 2),
    max_torque=Register(15, 2),
)
_X = Table(
    servo_id=Register(7, 1),
    torque=Register(64, 1),
    speed=Register(112, 4),
    goal=Register(116, 4),
    position=Register(132, 4),
    lowest=Register(52, 4),
    highest=Register(48, 4),
    settings_size=71,
    fault_bits={
        0: "supply voltage",
        2: "overheating",
        3: "encoder",
        4: "electrical",
        5: "overload",
    },
    shutdown=Register(63, 1),
    faults=Register(70, 1),
    mode=Register(11, 1),
    position_mode=3,
    drive_mode=Register(10, 1),
    homing_offset=Register(20, 4),
    watchdog=Register(98, 1),
)
# From Feetech's SDK (github.com/ftservo/FTServo_Python) and the STS series' memory table.
_FEETECH_TOOL = "Feetech's FD program"
_FEETECH_FAULTS = {0: "supply voltage", 1: "encoder", 2: "overheating", 3: "current", 5: "overload"}
_STS = Table(
    servo_id=Register(5, 1),
    torque=Register(40, 1),
    speed=Register(46, 2),
    goal=Register(42, 2, has_sign_bit=True),
    position=Register(56, 2, has_sign_bit=True),
    lowest=Register(9, 2),
    highest=Register(11, 2),
    settings_size=50,
    fault_bits=_FEETECH_FAULTS,
    shutdown=Register(19, 1),
    mode=Register(33, 1),
    torque_limit=Register(48, 2),
    max_torque=Register(16, 2),
    phase=Register(18, 1),
    model_number=Register(3, 2),
    max_speed=32767,
    tool=_FEETECH_TOOL,
)
_SCS = Table(
    servo_id=Register(5, 1),
    torque=Register(40, 1),
    speed=Register(46, 2, "big"),
    goal=Register(42, 2, "big"),
    position=Register(56, 2, "big"),
    lowest=Register(9, 2, "big"),
    highest=Register(11, 2, "big"),
    settings_size=41,
    fault_bits=_FEETECH_FAULTS,
    shutdown=Register(19, 1),
    model_number=Register(3, 2, "big"),
    tool=_FEETECH_TOOL,
)


@dataclass(frozen=True)
class Model:
    """A kind of servo. Its angles are nominal radians, zero at the middle of its ticks."""

    name: str
    table: Table
    ticks: int = 4096
    tick_rad: float = math.tau / 4096
    speed_unit_rad_s: float = 0.229 * _RPM

    def to_rad(self, tick: float) -> float:
        return (tick - self.ticks // 2) * self.tick_rad

    def to_tick(self, angle_rad: float) -> float:
        return angle_rad / self.tick_rad + self.ticks // 2


def _with_300_degrees(name: str, table: Table, speed_unit_rpm: float = 0.111) -> Model:
    """Returns a model whose 1024 ticks span 300 degrees."""
    return Model(name, table, 1024, math.radians(300) / 1023, speed_unit_rpm * _RPM)


def _mx(name: str) -> Model:
    return Model(name, _AX_MX, speed_unit_rad_s=0.114 * _RPM)


def _sts(name: str) -> Model:
    return Model(name, _STS, speed_unit_rad_s=50 * math.tau / 4096)  # 50 ticks a second


_WITH_X_TABLE = {
    30: "MX-28(2.0)", 311: "MX-64(2.0)", 321: "MX-106(2.0)",
    1000: "XH430-W350", 1001: "XD430-T350", 1010: "XH430-W210", 1011: "XD430-T210",
    1020: "XM430-W350", 1030: "XM430-W210", 1040: "XH430-V350", 1050: "XH430-V210",
    1060: "XL430-W250", 1070: "XC430-W150", 1080: "XC430-W240", 1090: "2XL430-W250",
    1100: "XH540-W270", 1101: "XD540-T270", 1110: "XH540-W150", 1111: "XD540-T150",
    1120: "XM540-W270", 1130: "XM540-W150", 1140: "XH540-V270", 1150: "XH540-V150",
    1160: "2XC430-W250", 1170: "XW540-T260", 1180: "XW540-T140", 1190: "XL330-M077",
    1200: "XL330-M288", 1210: "XC330-T181", 1220: "XC330-T288", 1230: "XC330-M181",
    1240: "XC330-M288", 1270: "XW430-T333", 1280: "XW430-T200", 1310: "XW540-H260",
    1700: "XC335-T332",
}  # fmt: skip

# By model number, never by protocol: an X servo can be set to speak protocol 1.
MODELS: dict[int, Model] = {
    12: _with_300_degrees("AX-12A", _AX_MX),
    18: _with_300_degrees("AX-18A", _AX_MX),
    29: _mx("MX-28"),
    310: _mx("MX-64"),
    320: _mx("MX-106"),
    350: _with_300_degrees("XL-320", _XL320),
    **{number: Model(name, _X) for number, name in _WITH_X_TABLE.items()},
    777: _sts("STS3215"),
    2057: _sts("STS3235"),
    2825: _sts("STS3250"),
    1284: _with_300_degrees("SCS0009", _SCS, speed_unit_rpm=0.059),
}
