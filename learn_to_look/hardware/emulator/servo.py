"""One emulated servo: a control table, and a horn that turns at the commanded speed."""

import math
import random
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from learn_to_look.hardware.emulator import packets
from learn_to_look.hardware.emulator.tables import SCS, STS, X, family_of
from learn_to_look.hardware.models import MODELS

_NUMBERS = {model.name: number for number, model in MODELS.items()}
_FULL_SPEED_RAD_S = 6.0
_ALERT = 0x80
_WATCHDOG_UNIT_S = 0.02
_WATCHDOG_TRIPPED = 0xFF
_MOST_HOMING_TICKS = 1024  # a larger offset is ignored in position mode
_FINE_SPEED, _WHOLE_TURNS = 0b100, 0b1_0000  # bits of an STS servo's phase
_OFFSET_SIGN = 1 << 11
_POSITION_SIGN = 1 << 15
_ERRORS = {  # in protocols 1 and 2
    "instruction": (0x40, 2),
    "range": (0x08, 4),
    "limit": (0x02, 6),
    "access": (0x08, 7),
}


class Write(NamedTuple):
    """A register that a request tried to write, whether or not the servo let it."""

    time_s: float
    register: str
    value: int
    eeprom: bool


class _RefusedError(Exception):
    """Its argument is a key of _ERRORS."""


class EmulatedServo:
    """A servo that takes the worst reading of its manual: it powers up with a goal of 0 and
    unlimited speed, and rushes there if torque comes on first.

    `servo["mode"]` reads and sets a register directly, as a configuration tool would.
    """

    def __init__(
        self,
        servo_id: int,
        model: str = "XM430-W350",
        position_rad: float = 0.0,
        *,
        protocol: int = 0,
        baud_rate: int = 0,
        stops_rad: tuple[float, float] = (-math.inf, math.inf),
    ) -> None:
        if model not in _NUMBERS:
            raise ValueError(f"model: {model!r} is none of {', '.join(sorted(_NUMBERS))}")
        self.id = servo_id
        self.model = MODELS[_NUMBERS[model]]
        self._family = family_of(model)
        self._is_feetech = self._family in (STS, SCS)
        self.baud_rate = baud_rate or self._family.baud_rate
        self.protocol = protocol or self._family.protocol
        self.stops_rad = stops_rad  # a bracket; it counts from the next move
        self.jitter_ticks = 0  # noise on the reported position
        self.echoes = False  # reports its goal as its position
        self.silent = False  # obeys, but never replies
        self.deaf_to_writes = 0  # how many of the next writes get lost
        self.writes: deque[Write] = deque(maxlen=100_000)
        self.on_move: Callable[[float, float], None] | None = None  # told end_rad, duration_s
        self._lock = threading.RLock()
        self._random = random.Random(servo_id)
        self._memory = bytearray(self._family.size)
        self._move = position_rad, position_rad, 0.0, _FULL_SPEED_RAD_S  # from, to, when, speed
        self._turns = self._fault_bits = 0
        self._shut_down = False
        self._heard_at = time.monotonic()
        self._reset(from_address=0)
        self["model_number"] = _NUMBERS[model]
        self["id"] = servo_id

    def __getitem__(self, register: str) -> int:
        address, size, _ = self._family.registers[register]
        return self._decoded(self._memory[address : address + size])

    def __setitem__(self, register: str, value: int) -> None:
        address, size, _ = self._family.registers[register]
        raw = value.to_bytes(size, self._family.byte_order, signed=size == 4)
        self._memory[address : address + size] = raw

    @property
    def speed_unit_rad_s(self) -> float:
        if self._family is STS:
            return self.model.tick_rad * (1 if self["phase"] & _FINE_SPEED else 50)
        return self.model.speed_unit_rad_s

    @property
    def position_rad(self) -> float:
        """Where the horn truly is."""
        start_rad, end_rad, since, speed = self._move
        gone_rad = min(speed * (time.monotonic() - since), abs(end_rad - start_rad))
        return start_rad + math.copysign(gone_rad, end_rad - start_rad)

    @property
    def moving(self) -> bool:
        return abs(self.position_rad - self._move[1]) > 1e-9

    @property
    def goals_rad(self) -> list[float]:
        """Every goal that was written to it."""
        with self._lock:
            return [self.model.to_rad(w.value) for w in self.writes if w.register == "goal"]

    def turn_by_hand(self, position_rad: float) -> None:
        with self._lock:
            self._move = position_rad, position_rad, 0.0, _FULL_SPEED_RAD_S
            self._steer()

    def trip(self, fault: str = "overload") -> None:
        """Raise an alert: "overload", "heat" or "voltage". Its shutdown register says the rest."""
        with self._lock:
            self._fault_bits |= 1 << self._family.fault_bits[fault]
            if self._fault_bits & self["shutdown"]:
                self._shut_down = True
                cuts_torque = self._family is X or self._is_feetech
                self["torque_enable" if cuts_torque else "torque_limit"] = 0
                self._steer()

    def cool(self) -> None:
        """An AX, MX or Feetech servo stops reporting the heat, though it stays shut down."""
        if not self._has("hardware_error"):
            self._fault_bits &= ~(1 << self._family.fault_bits["heat"])

    def restart(self) -> None:
        """As after a reboot or a dip in the supply: RAM is reset, so torque is off."""
        with self._lock:
            self._fault_bits = 0
            self._shut_down = False
            self._reset(self._family.ram_start)
            self._fold()
            self._steer()

    def serve(self, request: packets.Request) -> bytes:
        """Obey a request that was heard on the line. Returns the status packet, if any."""
        if request.protocol != self.protocol or request.id not in (self.id, packets.BROADCAST):
            return b""
        with self._lock:
            self._check_watchdog()
            try:
                data = self._obey(request.instruction, request.parameters)
                error = 0
            except _RefusedError as refusal:
                data = b""
                error = _ERRORS[refusal.args[0]][self.protocol - 1]
            level = {packets.PING: 0, packets.READ: 1}.get(request.instruction, 2)
            is_terse = self._has("status_return_level") and self["status_return_level"] < level
            if self.silent or request.id != self.id or is_terse:
                return b""
            if self._fault_bits:
                error |= self._fault_bits if self.protocol == 1 else _ALERT
            return packets.status_packet(self.protocol, self.id, error, data)

    def _check_watchdog(self) -> None:
        silence_s = time.monotonic() - self._heard_at
        self._heard_at = time.monotonic()
        armed = self._has("bus_watchdog") and self["torque_enable"] and self["bus_watchdog"]
        if armed and silence_s > armed * _WATCHDOG_UNIT_S:
            self["bus_watchdog"] = _WATCHDOG_TRIPPED

    def _obey(self, instruction: int, parameters: bytes) -> bytes:
        width = self.protocol  # bytes in an address or a count
        address = int.from_bytes(parameters[:width], "little")
        count = int.from_bytes(parameters[width : 2 * width], "little")
        if instruction == packets.PING:
            return struct.pack("<HB", self["model_number"], 45) if self.protocol == 2 else b""
        if instruction == packets.READ:
            return self._read(address, count)
        if instruction == packets.WRITE:
            self._write(address, parameters[width:])
        elif instruction == packets.SYNC_WRITE:
            for at in range(2 * width, len(parameters), count + 1):
                if parameters[at] == self.id:
                    self._write(address, parameters[at + 1 : at + 1 + count])
        elif instruction == packets.REBOOT and self._has("hardware_error"):
            self.restart()
        else:
            raise _RefusedError("instruction")
        return b""

    def _read(self, address: int, count: int) -> bytes:
        if address + count > len(self._memory):
            raise _RefusedError("access")
        tick = self["goal"] if self.echoes else self._tick()
        tick += self._random.randint(-self.jitter_ticks, self.jitter_ticks)
        if self._family is STS and self["phase"] & _WHOLE_TURNS:
            self["position"] = tick if tick >= 0 else _POSITION_SIGN - tick
        else:
            self["position"] = tick if self._family is X else tick % self.model.ticks
        self["moving"] = self.moving
        if self._has("velocity"):
            start_rad, end_rad, _, speed = self._move
            units = math.copysign(speed, end_rad - start_rad) / self.model.speed_unit_rad_s
            self["velocity"] = round(units) * self.moving
        if self._has("hardware_error"):
            self["hardware_error"] = self._fault_bits
        return bytes(self._memory[address : address + count])

    def _write(self, address: int, data: bytes) -> None:
        if self.deaf_to_writes:
            self.deaf_to_writes -= 1
            return
        eeprom = address < self._family.ram_start
        values = {
            name: self._decoded(data[at - address :][:size])
            for name, (at, size, _) in self._family.registers.items()
            if address <= at < address + len(data)
        }
        for name, value in (values or {f"address {address}": data[0]}).items():
            self.writes.append(Write(time.monotonic(), name, value, eeprom))
        if address + len(data) > len(self._memory):
            raise _RefusedError("range")
        if eeprom and self._family is X and self["torque_enable"]:
            raise _RefusedError("access")
        if "goal" in values and self._family is X and self["bus_watchdog"] == _WATCHDOG_TRIPPED:
            raise _RefusedError("range")
        if "goal" in values and not self["min_limit"] <= values["goal"] <= self["max_limit"]:
            raise _RefusedError("limit")
        self._memory[address : address + len(data)] = data
        self._react(values)

    def _react(self, written: dict[str, int]) -> None:
        if "goal" in written and (self._family is not X or self["drive_mode"] & 0b1000):
            self["torque_enable"] = 1
        if written.get("torque_limit") and not self._has("hardware_error"):
            self._fault_bits = 0
            self._shut_down = False
        if "goal" in written and self._is_feetech:  # any goal ends its protection from overload
            self._fault_bits &= ~(1 << self._family.fault_bits["overload"])
            self._shut_down = bool(self._fault_bits & self["shutdown"])
        if self._shut_down and (self._family is X or self._is_feetech):
            self["torque_enable"] = 0
        if self["torque_enable"]:
            self._fold()
        self._steer()

    def _steer(self) -> None:
        here_rad = end_rad = self.position_rad
        if self["torque_enable"] and not self._shut_down:
            end_rad = self.model.to_rad(self["goal"] - self._tick_shift())
            end_rad = min(max(end_rad, self.stops_rad[0]), self.stops_rad[1])
        speed = min(self["speed"] * self.speed_unit_rad_s or math.inf, _FULL_SPEED_RAD_S)
        self._move = here_rad, end_rad, time.monotonic(), speed
        if self.on_move:
            self.on_move(end_rad, abs(end_rad - here_rad) / speed)

    def _fold(self) -> None:
        """The encoder forgets whole turns. A Feetech servo counts them after its offset."""
        tick = round(self.model.to_tick(self.position_rad)) - self._feetech_offset()
        self._turns = tick // self.model.ticks

    def _tick(self) -> int:
        return round(self.model.to_tick(self.position_rad)) + self._tick_shift()

    def _tick_shift(self) -> int:
        offset = self["homing_offset"] if self._has("homing_offset") else 0
        offset = offset if abs(offset) <= _MOST_HOMING_TICKS else 0
        return offset - self._feetech_offset() - self._turns * self.model.ticks

    def _feetech_offset(self) -> int:
        offset = self["offset"] if self._has("offset") else 0
        return _OFFSET_SIGN - offset if offset & _OFFSET_SIGN else offset

    def _decoded(self, raw: bytes | bytearray) -> int:
        return int.from_bytes(raw, self._family.byte_order, signed=len(raw) == 4)

    def _has(self, register: str) -> bool:
        return register in self._family.registers

    def _reset(self, from_address: int) -> None:
        for name, (address, _, value) in self._family.registers.items():
            if address >= from_address:
                self[name] = value
