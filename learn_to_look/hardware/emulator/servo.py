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

_MODEL_NUMBERS = {model.name: number for number, model in MODELS.items()}
_FULL_SPEED_RAD_S = 6.0
_ALERT = 0x80
_WATCHDOG_UNIT_S = 0.02
_WATCHDOG_TRIPPED = 0xFF
_MAX_HOMING_TICKS = 1024  # a larger offset is ignored in position mode
_FINE_SPEED = 0b100  # a bit of an STS servo's phase: the unit of speed is 1 tick/s, not 50
_WHOLE_TURNS = 0b1_0000  # another: the position counts whole turns
_TORQUE_ON_BY_GOAL = 0b1000  # a bit of an X servo's drive mode
_OFFSET_SIGN = 1 << 11
_POSITION_SIGN = 1 << 15
_FIRMWARE_VERSION = 45
_ERRORS = {  # the error byte, by protocol
    "instruction": {1: 0x40, 2: 2},
    "range": {1: 0x08, 2: 4},
    "limit": {1: 0x02, 2: 6},
    "access": {1: 0x08, 2: 7},
}


class Write(NamedTuple):
    """A register that a request tried to write, whether or not the servo let it."""

    time_s: float
    register: str
    value: int
    eeprom: bool


class _Move(NamedTuple):
    """A turn of the horn at constant speed."""

    start_rad: float
    end_rad: float
    start_s: float = 0.0
    speed_rad_s: float = _FULL_SPEED_RAD_S


class _RefusedError(Exception):
    """The servo refuses a request, for a reason that is a key of _ERRORS."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class EmulatedServo:
    """A servo that behaves in the worst way that its manual allows.

    It powers up with a goal of 0 and unlimited speed, and rushes there if torque comes on first.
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
        if model not in _MODEL_NUMBERS:
            raise ValueError(f"model: {model!r} is none of {', '.join(sorted(_MODEL_NUMBERS))}")
        self.id = servo_id
        self.model = MODELS[_MODEL_NUMBERS[model]]
        self._family = family_of(model)
        self._is_feetech = self._family in (STS, SCS)
        self._shutdown_disables_torque = self._family is X or self._is_feetech
        self.baud_rate = baud_rate or self._family.baud_rate
        self.protocol = protocol or self._family.protocol
        self.stops_rad = stops_rad  # mechanical stops; a change applies from the next move
        self.jitter_ticks = 0  # noise on the reported position
        self.echoes = False  # reports its goal as its position
        self.silent = False  # obeys, but never replies
        self.writes_to_drop = 0  # how many of the next writes get lost
        self.writes: deque[Write] = deque(maxlen=100_000)
        self.on_move: Callable[[float, float], None] | None = None  # gets end_rad and duration_s
        self._lock = threading.RLock()
        self._random = random.Random(servo_id)
        self._memory = bytearray(self._family.size)
        self._move = _Move(position_rad, position_rad)
        self._turns = 0  # whole turns that the encoder has forgotten
        self._fault_bits = 0
        self._shut_down = False
        self._last_request_at = time.monotonic()
        self._reset(from_address=0)
        self["model_number"] = _MODEL_NUMBERS[model]
        self["id"] = servo_id

    def __getitem__(self, register: str) -> int:
        address, size, _ = self._family.registers[register]
        return self._decode(self._memory[address : address + size])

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
        """The horn's true angle."""
        move = self._move
        travel_rad = move.end_rad - move.start_rad
        gone_rad = min(move.speed_rad_s * (time.monotonic() - move.start_s), abs(travel_rad))
        return move.start_rad + math.copysign(gone_rad, travel_rad)

    @property
    def moving(self) -> bool:
        return abs(self.position_rad - self._move.end_rad) > 1e-9

    @property
    def goals_rad(self) -> list[float]:
        """Every goal that was written to it."""
        with self._lock:
            goals = [write.value for write in self.writes if write.register == "goal"]
        return [self.model.to_rad(goal) for goal in goals]

    def turn_by_hand(self, position_rad: float) -> None:
        """Puts the horn at an angle. If torque is on, it then returns to its goal."""
        with self._lock:
            self._move = _Move(position_rad, position_rad)
            self._start_move()

    def trip(self, fault: str = "overload") -> None:
        """Sets a fault: "overload", "heat" or "voltage". It shuts down if it is set to for that."""
        with self._lock:
            self._fault_bits |= 1 << self._family.fault_bits[fault]
            if self._fault_bits & self["shutdown"]:
                self._shut_down = True
                if self._shutdown_disables_torque:
                    self["torque_enable"] = 0
                else:
                    self["torque_limit"] = 0
                self._start_move()

    def cool(self) -> None:
        """Cools it. An AX, MX or Feetech servo stops reporting the heat, but stays shut down."""
        if not self._has("hardware_error"):
            self._clear_fault("heat")

    def restart(self) -> None:
        """Resets RAM, as a reboot or a dip in the supply does. Torque is then off."""
        with self._lock:
            self._fault_bits = 0
            self._shut_down = False
            self._reset(self._family.ram_start)
            self._forget_whole_turns()
            self._start_move()

    def serve(self, request: packets.Request) -> bytes:
        """Executes a request if it is for this servo. Returns the status packet, or no bytes."""
        if request.protocol != self.protocol or request.id not in (self.id, packets.BROADCAST):
            return b""
        with self._lock:
            self._check_watchdog()
            try:
                data = self._execute(request.instruction, request.parameters)
                error = 0
            except _RefusedError as refusal:
                data = b""
                error = _ERRORS[refusal.reason][self.protocol]
            if not self._replies_to(request):
                return b""
            if self._fault_bits:
                error |= self._fault_bits if self.protocol == 1 else _ALERT
            return packets.status_packet(self.protocol, self.id, error, data)

    def _replies_to(self, request: packets.Request) -> bool:
        if self.silent or request.id != self.id:
            return False
        if not self._has("status_return_level"):
            return True
        needed_level = {packets.PING: 0, packets.READ: 1}.get(request.instruction, 2)
        return self["status_return_level"] >= needed_level

    def _check_watchdog(self) -> None:
        """Trips the bus watchdog if it is armed and the last request was too long ago."""
        silence_s = time.monotonic() - self._last_request_at
        self._last_request_at = time.monotonic()
        if not self._has("bus_watchdog") or not self["torque_enable"]:
            return
        timeout_s = self["bus_watchdog"] * _WATCHDOG_UNIT_S  # 0 disarms it
        if 0 < timeout_s < silence_s:
            self["bus_watchdog"] = _WATCHDOG_TRIPPED

    def _execute(self, instruction: int, parameters: bytes) -> bytes:
        """Carries out an instruction, and returns the data for its reply."""
        width = self.protocol  # bytes in an address or a count
        address = int.from_bytes(parameters[:width], "little")
        count = int.from_bytes(parameters[width : 2 * width], "little")
        if instruction == packets.PING:
            if self.protocol == 2:
                return struct.pack("<HB", self["model_number"], _FIRMWARE_VERSION)
            return b""
        if instruction == packets.READ:
            return self._read(address, count)
        if instruction == packets.WRITE:
            self._write(address, parameters[width:])
        elif instruction == packets.SYNC_WRITE:
            # Each entry is an ID, followed by that servo's data.
            for entry in range(2 * width, len(parameters), count + 1):
                if parameters[entry] == self.id:
                    self._write(address, parameters[entry + 1 : entry + 1 + count])
        elif instruction == packets.REBOOT and self._has("hardware_error"):
            self.restart()
        else:
            raise _RefusedError("instruction")
        return b""

    def _read(self, address: int, count: int) -> bytes:
        if address + count > len(self._memory):
            raise _RefusedError("access")
        self._update_status_registers()
        return bytes(self._memory[address : address + count])

    def _update_status_registers(self) -> None:
        self["position"] = self._reported_position()
        self["moving"] = int(self.moving)
        if self._has("velocity"):
            move = self._move
            velocity_rad_s = math.copysign(move.speed_rad_s, move.end_rad - move.start_rad)
            velocity = round(velocity_rad_s / self.model.speed_unit_rad_s)
            self["velocity"] = velocity if self.moving else 0
        if self._has("hardware_error"):
            self["hardware_error"] = self._fault_bits

    def _reported_position(self) -> int:
        """Returns the position register's value, with noise and in the family's encoding."""
        tick = self["goal"] if self.echoes else self._tick()
        tick += self._random.randint(-self.jitter_ticks, self.jitter_ticks)
        if self._family is STS and self["phase"] & _WHOLE_TURNS:
            return tick if tick >= 0 else _POSITION_SIGN + abs(tick)
        if self._family is X:
            return tick
        return tick % self.model.ticks

    def _write(self, address: int, data: bytes) -> None:
        if self.writes_to_drop:
            self.writes_to_drop -= 1
            return
        eeprom = address < self._family.ram_start
        values = self._register_values(address, data)
        for name, value in values.items():
            self.writes.append(Write(time.monotonic(), name, value, eeprom))
        if not values:
            self.writes.append(Write(time.monotonic(), f"address {address}", data[0], eeprom))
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

    def _register_values(self, address: int, data: bytes) -> dict[str, int]:
        """Returns, by name, the values that a write of `data` at `address` gives to registers."""
        values = {}
        for name, (register_address, size, _) in self._family.registers.items():
            offset = register_address - address
            if 0 <= offset < len(data):
                values[name] = self._decode(data[offset : offset + size])
        return values

    def _react(self, written: dict[str, int]) -> None:
        """Applies the side effects of a write on torque, faults and motion."""
        if "goal" in written and (self._family is not X or self["drive_mode"] & _TORQUE_ON_BY_GOAL):
            self["torque_enable"] = 1
        if written.get("torque_limit") and not self._has("hardware_error"):
            self._fault_bits = 0
            self._shut_down = False
        if "goal" in written and self._is_feetech:  # any goal ends its protection from overload
            self._clear_fault("overload")
            self._shut_down = bool(self._fault_bits & self["shutdown"])
        if self._shut_down and self._shutdown_disables_torque:
            self["torque_enable"] = 0
        if self["torque_enable"]:
            self._forget_whole_turns()
        self._start_move()

    def _start_move(self) -> None:
        """Sets off from the present angle towards the goal, or stops there if it has no torque."""
        here_rad = self.position_rad
        end_rad = here_rad
        if self["torque_enable"] and not self._shut_down:
            end_rad = self.model.to_rad(self["goal"] - self._tick_shift())
            end_rad = min(max(end_rad, self.stops_rad[0]), self.stops_rad[1])
        speed_rad_s = self["speed"] * self.speed_unit_rad_s
        if speed_rad_s == 0 or speed_rad_s > _FULL_SPEED_RAD_S:  # 0 means unlimited
            speed_rad_s = _FULL_SPEED_RAD_S
        self._move = _Move(here_rad, end_rad, time.monotonic(), speed_rad_s)
        if self.on_move:
            self.on_move(end_rad, abs(end_rad - here_rad) / speed_rad_s)

    def _clear_fault(self, fault: str) -> None:
        self._fault_bits &= ~(1 << self._family.fault_bits[fault])

    def _forget_whole_turns(self) -> None:
        """Folds the encoder's count into one turn. A Feetech servo applies its offset first."""
        tick = round(self.model.to_tick(self.position_rad)) - self._feetech_offset()
        self._turns = tick // self.model.ticks

    def _tick(self) -> int:
        return round(self.model.to_tick(self.position_rad)) + self._tick_shift()

    def _tick_shift(self) -> int:
        """Returns what the offsets and the forgotten turns add to the horn's true tick."""
        offset = self["homing_offset"] if self._has("homing_offset") else 0
        if abs(offset) > _MAX_HOMING_TICKS:
            offset = 0
        return offset - self._feetech_offset() - self._turns * self.model.ticks

    def _feetech_offset(self) -> int:
        offset = self["offset"] if self._has("offset") else 0
        if offset & _OFFSET_SIGN:
            return -(offset - _OFFSET_SIGN)
        return offset

    def _decode(self, raw: bytes | bytearray) -> int:
        return int.from_bytes(raw, self._family.byte_order, signed=len(raw) == 4)

    def _has(self, register: str) -> bool:
        return register in self._family.registers

    def _reset(self, from_address: int) -> None:
        """Gives the registers from that address on their power-on values."""
        for name, (address, _, value) in self._family.registers.items():
            if address >= from_address:
                self[name] = value
