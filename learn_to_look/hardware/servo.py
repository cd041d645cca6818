"""One servo's registers, in ticks. Nothing here can write to EEPROM, which wears out."""

from dataclasses import dataclass, replace

from learn_to_look.hardware.bus import Bus, Reply
from learn_to_look.hardware.models import DYNAMIXEL_NUMBER, MODELS, Model, Register
from learn_to_look.hardware.problem import BusError, ReplyError

_IDENTITY_BYTES = 10  # hold every family's model number and ID; no other block has this size
_FINE_SPEED_BIT, _FINE_SPEED_SHARE = 0b100, 1 / 50  # of an STS servo's phase, and of its usual unit
_TIME_BASED_PROFILE = 0b100
_MOST_HOMING_TICKS = 1024  # in position mode, a servo ignores a larger homing offset


@dataclass(frozen=True)
class Command:
    """A goal in ticks, and the speed to go there in the servo's own units."""

    goal: int
    speed: int


@dataclass(frozen=True)
class Motion:
    command: Command
    position: int
    error: int  # the reply's error byte: a change says that the condition is worth reading


@dataclass(frozen=True)
class Condition:
    lowest: int  # the ticks that it can be sent to
    highest: int
    turn: range  # the ticks on this side of the encoder's wrap, which a homing offset shifts
    torque_on: bool
    shut_down: bool  # it has cut its own power to protect itself
    faults: tuple[str, ...]
    causes: tuple[str, ...]  # those of the faults that it is set to shut down for


class UnknownModelError(BusError):
    def __init__(self, servo_id: int, number: int) -> None:
        super().__init__(
            f"ID {servo_id} has the unknown model number {number}: this driver is for Dynamixel's"
            " AX, MX, XL-320 and X servos and Feetech's STS and SCS; connect others through"
            " ros2_control"
        )
        self.number = number


def identify(bus: Bus, servo_id: int) -> Model:
    """Tries little while there is no sign of the servo: it must not hold up the others.

    Each maker has something else where the other has its model number. So the ID, too, must stand
    where that model has it.
    """
    present = bus.answers(servo_id, attempts=1)
    try:
        block = bus.read(servo_id, 0, _IDENTITY_BYTES, 3 if present else 1).data
    except ReplyError as error:
        if not present:
            raise
        raise ReplyError(
            f"ID {servo_id} answers pings but not reads: set its status return level to 2 with"
            " ROBOTIS's Dynamixel Wizard"
        ) from error
    numbers = []
    for number, model in MODELS.items():
        if model.table.servo_id.decode(block) == servo_id:
            numbers.append(model.table.model_number.decode(block))
            if numbers[-1] == number:
                return model
    raise UnknownModelError(servo_id, numbers[0] if numbers else DYNAMIXEL_NUMBER.decode(block))


class Servo:
    """A servo of a known model, which has answered."""

    def __init__(self, bus: Bus, servo_id: int) -> None:
        self.model = model = identify(bus, servo_id)
        self._table = table = model.table
        self._bus = bus
        self._id = servo_id
        if table.phase and table.phase.decode(self._settings().data) & _FINE_SPEED_BIT:
            self.model = replace(model, speed_unit_rad_s=_FINE_SPEED_SHARE * model.speed_unit_rad_s)

    def motion(self, attempts: int = 3) -> Motion:
        table = self._table
        start = min(table.goal, table.speed).address
        block, error = self._bus.read(self._id, start, table.position.end - start, attempts)
        command = Command(table.goal.decode(block, start), table.speed.decode(block, start))
        return Motion(command, table.position.decode(block, start), error)

    def condition(self, attempts: int = 3) -> Condition:
        """Raises BusError if the servo is set up so that a goal is no safe position."""
        table = self._table
        block, error = self._settings(attempts)
        self._check_mode(block)
        bits = table.faults.decode(block) if table.faults else error
        faults, causes = (
            tuple(name for bit, name in table.fault_bits.items() if mask >> bit & 1)
            for mask in (bits, bits & table.shutdown.decode(block))
        )
        torque_on = bool(table.torque.decode(block))
        limp = table.torque_limit is not None and table.torque_limit.decode(block) == 0
        offset = table.homing_offset.decode(block) if table.homing_offset else 0
        offset = offset if abs(offset) <= _MOST_HOMING_TICKS else 0
        turn = range(offset, offset + self.model.ticks)
        return Condition(
            lowest=max(table.lowest.decode(block), turn[0]),
            highest=min(table.highest.decode(block), turn[-1]),
            turn=turn,
            torque_on=torque_on and not limp,
            shut_down=limp or (bool(causes) and not (torque_on and table.faults)),
            faults=faults,
            causes=causes,
        )

    def send(self, command: Command) -> None:
        """Write goal and speed in one packet, so that a goal never meets another's speed."""
        goal = self._table.goal
        speed = self._table.speed
        start = min(goal.address, speed.address)
        data = bytearray(max(goal.end, speed.end) - start)
        for register, value in ((goal, command.goal), (speed, command.speed)):
            data[register.address - start : register.end - start] = register.encode(value)
        self._bus.write(self._id, start, bytes(data))

    def set_torque(self, on: bool) -> None:
        self._write(self._table.torque, int(on))

    def clear_watchdog(self) -> None:
        """Another program's bus watchdog trips when that program ends, and then refuses goals."""
        if self._table.watchdog:
            self._write(self._table.watchdog, 0)

    def revive(self, hold: Command) -> None:
        """Undo a shutdown. Newer Dynamixels need a reboot; others a goal and a torque limit."""
        table = self._table
        if table.faults:
            self._bus.reboot(self._id)
            return
        self.confirm(hold)  # first, or it would strain for its old goal again
        if table.torque_limit and table.max_torque:
            block = self._settings().data
            if not table.torque_limit.decode(block):
                self._write(table.torque_limit, table.max_torque.decode(block))

    def confirm(self, command: Command) -> None:
        """Send a command, and make sure that the servo has it."""
        for _ in range(3):
            self.send(command)
            if self.motion().command == command:
                return
        raise BusError(f"ID {self._id} does not take goals: check its cable and its angle limits")

    def _settings(self, attempts: int = 3) -> Reply:
        return self._bus.read(self._id, 0, self._table.settings_size, attempts)

    def _write(self, register: Register, value: int) -> None:
        self._bus.write(self._id, register.address, register.encode(value))

    def _check_mode(self, block: bytes) -> None:
        table = self._table
        if table.mode and (mode := table.mode.decode(block)) != table.position_mode:
            raise BusError(
                f"ID {self._id} is in operating mode {mode} (wheel, multi-turn or the like): set "
                f"position mode, {table.position_mode}, with {table.tool}"
            )
        if table.lowest.decode(block) >= table.highest.decode(block):
            raise BusError(
                f"ID {self._id} is in wheel or multi-turn mode: set its angle limits to 0 and "
                f"{self.model.ticks - 1} with {table.tool}"
            )
        if table.drive_mode and table.drive_mode.decode(block) & _TIME_BASED_PROFILE:
            raise BusError(
                f"ID {self._id} has a time-based profile, which defeats the speed cap: set its "
                f"drive mode to velocity-based with {table.tool}"
            )
