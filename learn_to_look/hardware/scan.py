"""Finding the servos on a port. It only pings and reads, so nothing moves."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from learn_to_look.hardware.bus import Bus, Line
from learn_to_look.hardware.problem import BusError, ReplyError
from learn_to_look.hardware.servo import UnknownModelError, identify

# The two factory settings first, and last the slowest, which takes as long as all the others.
_BAUD_RATES = (57600, 1_000_000, 115_200, 2_000_000, 3_000_000, 4_000_000, 500_000, 9600)
_PROTOCOLS = (2, 1)
LINES = tuple(Line(baud_rate, protocol) for baud_rate in _BAUD_RATES for protocol in _PROTOCOLS)


@dataclass(frozen=True)
class FoundServo:
    """A servo that answered. It prints as one line."""

    model: str
    id: int
    line: Line

    def __str__(self) -> str:
        return f"{self.model}: ID {self.id}, {self.line}"


def scan(port: str, lines: Sequence[Line] = LINES) -> Iterator[FoundServo]:
    """Yields each servo on the port as it is found. Raises BusError if there is none."""
    found_any = False
    with closing(Bus(port)) as bus:
        for line in lines:
            bus.tune(line)
            for servo_id in bus.sweep():
                found_any = True
                yield FoundServo(_model_name(bus, servo_id), servo_id, line)
    if not found_any:
        raise BusError(
            f"no servo answers on {port}: check the servos' own power supply (USB gives them "
            "none), the cable, and that the adapter is their kind, TTL or RS-485"
        )


def find_line(bus: Bus, ids: Sequence[int], baud_rate: int = 0, protocol: int = 0) -> None:
    """Tunes the bus to a line on which one of these IDs answers. Zero accepts any setting.

    It tries the other lines too, so that its BusError can say how the servos are really set.
    """
    baud_rates = [baud_rate] if baud_rate else _BAUD_RATES
    protocols = [protocol] if protocol else _PROTOCOLS
    accepted = [Line(rate, version) for rate in baud_rates for version in protocols]
    others = [line for line in LINES if line not in accepted]
    for line in accepted + others:
        bus.tune(line)
        if not any(bus.answers(servo_id, attempts=1) for servo_id in ids):
            continue
        if line in accepted:
            return
        raise BusError(
            f"the servos answer at {line}, not as configured: set baud_rate and protocol to "
            "that, or both to 0"
        )
    raise ReplyError(
        f"no servo with ID {' or '.join(map(str, ids))} answers on {bus.path}: check their power "
        "and that each has an ID of its own (new ones all have ID 1), then run "
        f"`learn-to-look scan --port {bus.path}`"
    )


def _model_name(bus: Bus, servo_id: int) -> str:
    try:
        return identify(bus, servo_id).name
    except UnknownModelError as error:
        return f"unsupported model number {error.number}"
    except ReplyError as error:
        return f"unreadable ({error})"
