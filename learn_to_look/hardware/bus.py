"""A serial bus of servos: Dynamixel's SDK, held exclusively and guarded against bad replies.

Feetech's servos speak its protocol 1.
"""

import errno
import re
import struct
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import dynamixel_sdk as sdk
import serial

from learn_to_look.hardware.problem import PortError, ReplyError

MAX_ID = 252
_HEADER_2 = rb"\xff\xff\xfd\x00"
_LONGEST_ANSWER = 8192  # bytes; a sweep that every ID answers is under half of it
_READ_S, _WRITE_S = 0.002, 0.5  # a nap between looks for a reply; a port that blocks longer is gone
_TURNAROUND_S, _LATENCY_S = 0.001, 0.05  # above a servo's reply delay; above an adapter's 16 ms


class Line(NamedTuple):
    """How the servos on a bus speak."""

    baud_rate: int
    protocol: int

    def __str__(self) -> str:
        return f"{self.baud_rate} baud, protocol {self.protocol}"


class Reply(NamedTuple):
    data: bytes
    error: int


class _Port(sdk.PortHandler):
    """The SDK's port, but locked, and sleeping instead of spinning while it waits for a reply."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.ser = serial.Serial(path, timeout=_READ_S, write_timeout=_WRITE_S, exclusive=True)
        self._received = 0

    def clearPort(self) -> None:
        """The SDK calls this before each packet, but a sweep needs the replies to earlier ones."""

    def drop_input(self) -> None:
        # Up to 4.0.4 the SDK never does, so that after one late reply every read returns the
        # previous request's value, with success.
        self.ser.reset_input_buffer()
        self._received = 0

    def readPort(self, length: int) -> bytes:
        # The SDK looks at its clock only in silence, so a chattering device would hold it for ever.
        data = bytes(self.ser.read(length)) if self._received < _LONGEST_ANSWER else b""
        self._received += len(data)
        return data


class Bus:
    """One serial port and the servos on it. For one thread at a time."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.bad_replies = 0
        try:
            self._port = _Port(path)
        except (OSError, termios.error) as error:
            raise PortError(_why_not_open(path, error)) from error
        self.tune(Line(57600, 2))

    def close(self) -> None:
        self._port.closePort()

    def tune(self, line: Line) -> None:
        """Change baud rate and protocol. The SDK's own way reopens the port and drops the lock."""
        self.line = line
        self._packets = sdk.PacketHandler(float(line.protocol))
        self._port.tx_time_per_byte = 10_000 / line.baud_rate
        with self._guard():
            try:
                self._port.ser.baudrate = line.baud_rate
            except ValueError as error:
                raise PortError(f"{self.path} cannot run at {line.baud_rate} baud") from error

    def answers(self, servo_id: int, attempts: int = 3) -> bool:
        """Whether that ID answers a ping."""
        try:
            self._ask(servo_id, sdk.INST_PING, b"", 0 if self.line.protocol == 1 else 3, attempts)
        except ReplyError:
            return False
        return True

    def read(self, servo_id: int, address: int, size: int, attempts: int = 3) -> Reply:
        """Read a block of the control table.

        A reply does not say what it answers, and a late one may arrive during the next request.
        Only its length gives it away, so give blocks at different addresses different sizes.
        """
        parameters = struct.pack("<BB" if self.line.protocol == 1 else "<HH", address, size)
        return self._ask(servo_id, sdk.INST_READ, parameters, size, attempts)

    def write(self, servo_id: int, address: int, data: bytes) -> None:
        """Write without a reply, whatever the status return level. Read back to be sure."""
        entry = [servo_id, *data]
        with self._guard():
            self._packets.syncWriteTxOnly(self._port, address, len(data), entry, len(entry))

    def reboot(self, servo_id: int) -> None:
        with suppress(ReplyError):  # at a low status return level it obeys without a reply
            self._ask(servo_id, sdk.INST_REBOOT, b"", 0, attempts=1)

    def sweep(self) -> list[int]:
        """The IDs that seem to answer a ping, of all there can be.

        Waiting out the adapter's latency for each would take nine seconds. So leave just room for
        a reply after each ping, and read them all at the end.
        """
        header, exchange_bytes = (rb"\xff\xff", 12) if self.line.protocol == 1 else (_HEADER_2, 24)
        heard = b""
        with self._guard():
            self._port.drop_input()
            for servo_id in range(MAX_ID + 1):
                self._packets.txPacket(self._port, self._packet(servo_id, sdk.INST_PING, b""))
                self._port.is_using = False
                time.sleep(exchange_bytes * 10 / self.line.baud_rate + _TURNAROUND_S)
                heard += self._port.readPort(self._port.getBytesAvailable())
            time.sleep(_LATENCY_S)
            heard += self._port.readPort(self._port.getBytesAvailable())
        return sorted({found[0] for found in re.findall(header + rb"([\x00-\xfc])", heard)})

    def _ask(
        self, servo_id: int, instruction: int, parameters: bytes, size: int, attempts: int
    ) -> Reply:
        # The SDK's read calls cut a reply to the size asked for, which hides a stale one.
        for _ in range(attempts):
            with self._guard():
                request = self._packet(servo_id, instruction, parameters)
                self._port.drop_input()
                reply, result, error = self._packets.txRxPacket(self._port, request)
            if result == sdk.COMM_SUCCESS and len(data := self._data(reply)) == size:
                return Reply(data, error)
            self.bad_replies += 1
        if result == sdk.COMM_RX_TIMEOUT:
            raise ReplyError(
                f"ID {servo_id} does not answer at {self.line}: check its power and cable, and "
                f"find its ID with `learn-to-look scan --port {self.path}`"
            )
        raise ReplyError(
            f"the replies from ID {servo_id} are garbled: check the cable, and that no two servos "
            "share that ID (new ones all have ID 1)"
        )

    def _packet(self, servo_id: int, instruction: int, parameters: bytes) -> list[int]:
        """A request, with blanks where the SDK puts the header and the check."""
        if self.line.protocol == 1:
            return [0, 0, servo_id, len(parameters) + 2, instruction, *parameters, 0]
        return [0, 0, 0, 0, servo_id, len(parameters) + 3, 0, instruction, *parameters, 0, 0]

    def _data(self, reply: list[int]) -> bytes:
        if self.line.protocol == 1:
            return bytes(reply[5 : 3 + reply[3]])
        return bytes(reply[9 : 5 + sdk.DXL_MAKEWORD(reply[5], reply[6])])

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:  # the second is no kind of the first
            raise PortError(f"{self.path} has gone: plug the adapter in again") from error


def _why_not_open(path: str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.ENOENT:
        return f"{path} does not exist: plug the adapter in, and see `ls /dev/serial/by-id`"
    if code == errno.EACCES:
        return (
            f"no permission to open {path}: run `sudo usermod -aG dialout $USER` and log in again"
        )
    if code in (errno.EAGAIN, errno.EBUSY):
        return (
            f"{path} is in use by another program: close it, or list all the port's joints in "
            "one driver"
        )
    return f"{path} is not a working serial port: see `ls /dev/serial/by-id` ({error})"
