"""One servo's registers, in ticks. Nothing here can write to EEPROM, which wears out."""

from dataclasses import dataclass, replace

from learn_to_look.hardware.bus import Bus, Reply
from learn_to_look.hardware.models import DYNAMIXEL_NUMBER, MODELS, Model, Register
from learn_to_look.hardware.problem import BusError, ReplyError

_IDENTITY_BYTES = 10  # hold every family's model number and ID; no other block has this size
_FINE_SPEED_BIT = 0b100  # of an STS servo's phase register
_FINE_SPEED_SCALE = 1 / 50  # of its usual unit of speed, when that bit is set
_TIME_BASED_PROFILE_BIT = 0b100  # of an X servo's drive mode
_CONFIRM_ATTEMPTS = 3
_MAX_HOMING_TICKS = 1024  # in position mode, a servo ignores a larger homing offset


@dataclass(frozen=True)
class Command:
    """A goal in ticks, and the speed to go there in the servo's own units."""

    goal: int
    speed: int


@dataclass(frozen=True)
class Motion:
    """What each poll reads: the command that the servo holds, and its position in ticks."""

    command: Command
    position: int
    error: int  # the reply's error byte: a change says that the condition is worth reading


@dataclass(frozen=True)
class Condition:
    """A servo's limits, torque and faults, which are read less often than its motion."""

    lowest: int  # the ticks that it can be sent to
    highest: int
    turn: range  # the ticks on this side of the encoder's wrap, which a homing offset shifts
    torque_on: bool
    shut_down: bool  # it has cut its own power to protect itself
    faults: tuple[str, ...]
    causes: tuple[str, ...]  # those of the faults that it is set to shut down for


class UnknownModelError(BusError):
    """A servo's model number is not among those that the driver supports."""

    def __init__(self, servo_id: int, number: int) -> None:
        super().__init__(
            f"ID {servo_id} has the unknown model number {number}: this driver is for Dynamixel's"
            " AX, MX, XL-320 and X servos and Feetech's STS and SCS; connect others through"
            " ros2_control"
        )
        self.number = number


def identify(bus: Bus, servo_id: int) -> Model:
    """Returns a servo's model. Raises ReplyError or UnknownModelError if it cannot.

    Each maker has something else where the other has its model number. So the ID, too, must stand
    where that model has it.
    """
    present = bus.answers(servo_id, attempts=1)
    attempts = 3 if present else 1  # a missing servo must not hold up the others
    try:
        block = bus.read(servo_id, 0, _IDENTITY_BYTES, attempts).data
    except ReplyError as error:
        if not present:
            raise
        raise ReplyError(
            f"ID {servo_id} answers pings but not reads: set its status return level to 2 with"
            " ROBOTIS's Dynamixel Wizard"
        ) from error
    candidates = []
    for number, model in MODELS.items():
        if model.table.servo_id.decode(block) != servo_id:
            continue
        reported_number = model.table.model_number.decode(block)
        if reported_number == number:
            return model
        candidates.append(reported_number)
    likeliest = candidates[0] if candidates else DYNAMIXEL_NUMBER.decode(block)
    raise UnknownModelError(servo_id, likeliest)


class Servo:
    """A servo of a known model, which has answered."""

    def __init__(self, bus: Bus, servo_id: int) -> None:
        self.model = identify(bus, servo_id)
        self._table = self.model.table
        self._bus = bus
        self._id = servo_id
        phase = self._table.phase
        if phase and phase.decode(self._settings().data) & _FINE_SPEED_BIT:
            fine_unit_rad_s = _FINE_SPEED_SCALE * self.model.speed_unit_rad_s
            self.model = replace(self.model, speed_unit_rad_s=fine_unit_rad_s)

    def motion(self, attempts: int = 3) -> Motion:
        """Reads goal, speed and position in one request."""
        table = self._table
        start = min(table.goal.address, table.speed.address)
        block, error = self._bus.read(self._id, start, table.position.end - start, attempts)
        command = Command(table.goal.decode(block, start), table.speed.decode(block, start))
        return Motion(command, table.position.decode(block, start), error)

    def condition(self, attempts: int = 3) -> Condition:
        """Reads the settings and faults. Raises BusError if they make position goals unsafe."""
        table = self._table
        block, error = self._settings(attempts)
        self._check_mode(block)
        fault_mask = table.faults.decode(block) if table.faults else error
        causes = table.fault_names(fault_mask & table.shutdown.decode(block))
        torque_on = bool(table.torque.decode(block))
        limp = table.torque_limit is not None and table.torque_limit.decode(block) == 0
        # With a fault register, a servo whose torque is still on has not acted on the fault.
        still_working = torque_on and table.faults is not None
        turn = self._turn(block)
        return Condition(
            lowest=max(table.lowest.decode(block), turn[0]),
            highest=min(table.highest.decode(block), turn[-1]),
            turn=turn,
            torque_on=torque_on and not limp,
            shut_down=limp or (bool(causes) and not still_working),
            faults=table.fault_names(fault_mask),
            causes=causes,
        )

    def send(self, command: Command) -> None:
        """Writes goal and speed in one packet, so that no goal is run at another goal's speed."""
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
        """Disarms the bus watchdog: one that another program left has tripped, and blocks goals."""
        if self._table.watchdog:
            self._write(self._table.watchdog, 0)

    def recover(self, hold: Command) -> None:
        """Undoes a shutdown. Newer Dynamixels need a reboot; others a goal and a torque limit."""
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
        """Sends a command until it reads back. Raises BusError if it never does."""
        for _ in range(_CONFIRM_ATTEMPTS):
            self.send(command)
            if self.motion().command == command:
                return
        raise BusError(f"ID {self._id} does not take goals: check its cable and its angle limits")

    def _settings(self, attempts: int = 3) -> Reply:
        return self._bus.read(self._id, 0, self._table.settings_size, attempts)

    def _write(self, register: Register, value: int) -> None:
        self._bus.write(self._id, register.address, register.encode(value))

    def _turn(self, block: bytes) -> range:
        """Returns the ticks of the encoder's one turn, which a homing offset shifts."""
        register = self._table.homing_offset
        offset = register.decode(block) if register else 0
        if abs(offset) > _MAX_HOMING_TICKS:
            offset = 0
        return range(offset, offset + self.model.ticks)

    def _check_mode(self, block: bytes) -> None:
        """Raises BusError unless a goal means a position within one turn, at a capped speed."""
        table = self._table
        mode = table.mode.decode(block) if table.mode else table.position_mode
        if mode != table.position_mode:
            raise BusError(
                f"ID {self._id} is in operating mode {mode} (wheel, multi-turn or the like): set "
                f"position mode, {table.position_mode}, with {table.tool}"
            )
        if table.lowest.decode(block) >= table.highest.decode(block):
            raise BusError(
                f"ID {self._id} is in wheel or multi-turn mode: set its angle limits to 0 and "
                f"{self.model.ticks - 1} with {table.tool}"
            )
        if table.drive_mode and table.drive_mode.decode(block) & _TIME_BASED_PROFILE_BIT:
            raise BusError(
                f"ID {self._id} has a time-based profile, which defeats the speed cap: set its "
                f"drive mode to velocity-based with {table.tool}"
            )
