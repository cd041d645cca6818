"""A serial bus of servos: Dynamixel's SDK, held exclusively and guarded against bad replies.

Feetech's servos use Dynamixel's protocol 1, so the same SDK serves them.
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
_MAX_RECEIVED_BYTES = 8192  # a sweep that every ID answers is under half of this
_READ_TIMEOUT_S = 0.002  # the sleep between two checks for a reply
_WRITE_TIMEOUT_S = 0.5  # a port that blocks for longer is gone
_TURNAROUND_S = 0.001  # more than a servo's reply delay
_LATENCY_S = 0.05  # more than a USB adapter's 16 ms
_BITS_PER_BYTE = 10  # on the wire, with the start and stop bits


class Line(NamedTuple):
    """The baud rate and protocol version of the servos on a bus."""

    baud_rate: int
    protocol: int

    def __str__(self) -> str:
        return f"{self.baud_rate} baud, protocol {self.protocol}"


class Reply(NamedTuple):
    """The parameters and the error byte of a status packet."""

    data: bytes
    error: int


class _Port(sdk.PortHandler):
    """The SDK's port, but locked, and sleeping instead of spinning while it waits for a reply."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.ser = serial.Serial(
            path, timeout=_READ_TIMEOUT_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )
        self._received = 0

    def clearPort(self) -> None:
        """Does nothing. The SDK calls it before each packet, but a sweep needs earlier replies."""

    def drop_input(self) -> None:
        """Discards unread bytes.

        Up to 4.0.4 the SDK never does, so that after one late reply every read returns the
        previous request's value, with success.
        """
        self.ser.reset_input_buffer()
        self._received = 0

    def readPort(self, length: int) -> bytes:
        # The SDK checks its timeout only in silence, so a device that never stops sending would
        # block it for ever.
        if self._received >= _MAX_RECEIVED_BYTES:
            return b""
        data = bytes(self.ser.read(length))
        self._received += len(data)
        return data


class Bus:
    """One serial port and the servos on it. It is not thread-safe."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.bad_replies = 0
        try:
            self._port = _Port(path)
        except (OSError, termios.error) as error:
            raise PortError(_open_error_message(path, error)) from error
        self.tune(Line(57600, 2))

    def close(self) -> None:
        self._port.closePort()

    def tune(self, line: Line) -> None:
        """Sets baud rate and protocol. The SDK's setter would reopen the port and drop the lock."""
        self.line = line
        self._packets = sdk.PacketHandler(float(line.protocol))
        self._port.tx_time_per_byte = 1000 * _BITS_PER_BYTE / line.baud_rate  # in milliseconds
        with self._as_port_error():
            try:
                self._port.ser.baudrate = line.baud_rate
            except ValueError as error:
                raise PortError(f"{self.path} cannot run at {line.baud_rate} baud") from error

    def answers(self, servo_id: int, attempts: int = 3) -> bool:
        """Returns whether that ID answers a ping."""
        # In protocol 2, the reply holds the model number and the firmware version.
        reply_size = 0 if self.line.protocol == 1 else 3
        try:
            self._request(servo_id, sdk.INST_PING, b"", reply_size, attempts)
        except ReplyError:
            return False
        return True

    def read(self, servo_id: int, address: int, size: int, attempts: int = 3) -> Reply:
        """Reads a block of the control table. Raises ReplyError if no attempt gets a good reply.

        A reply does not say what it answers, and a late one may arrive during the next request.
        Only its length gives it away, so give blocks at different addresses different sizes.
        """
        parameters = struct.pack("<BB" if self.line.protocol == 1 else "<HH", address, size)
        return self._request(servo_id, sdk.INST_READ, parameters, size, attempts)

    def write(self, servo_id: int, address: int, data: bytes) -> None:
        """Writes without a reply, whatever the status return level. Read back to be sure."""
        entry = [servo_id, *data]
        with self._as_port_error():
            self._packets.syncWriteTxOnly(self._port, address, len(data), entry, len(entry))

    def reboot(self, servo_id: int) -> None:
        with suppress(ReplyError):  # at a low status return level it obeys without a reply
            self._request(servo_id, sdk.INST_REBOOT, b"", 0, attempts=1)

    def sweep(self) -> list[int]:
        """Pings every possible ID, and returns those that seem to answer.

        Waiting out the adapter's latency for each would take nine seconds. So it leaves just
        enough time for a reply after each ping, and parses all replies at the end.
        """
        if self.line.protocol == 1:
            header = rb"\xff\xff"
            exchange_bytes = 12  # of a ping and its reply together
        else:
            header = rb"\xff\xff\xfd\x00"
            exchange_bytes = 24
        received = b""
        with self._as_port_error():
            self._port.drop_input()
            for servo_id in range(MAX_ID + 1):
                self._packets.txPacket(self._port, self._packet(servo_id, sdk.INST_PING, b""))
                self._port.is_using = False  # the SDK would refuse to send until it had a reply
                time.sleep(exchange_bytes * _BITS_PER_BYTE / self.line.baud_rate + _TURNAROUND_S)
                received += self._port.readPort(self._port.getBytesAvailable())
            time.sleep(_LATENCY_S)
            received += self._port.readPort(self._port.getBytesAvailable())
        id_bytes = re.findall(header + rb"([\x00-\xfc])", received)
        return sorted({ord(id_byte) for id_byte in id_bytes})

    def _request(
        self, servo_id: int, instruction: int, parameters: bytes, size: int, attempts: int
    ) -> Reply:
        """Sends an instruction until a reply has `size` bytes of data, and returns that reply.

        The SDK's own read calls cut a reply to the size asked for, which hides a stale one.
        """
        for _ in range(attempts):
            with self._as_port_error():
                request = self._packet(servo_id, instruction, parameters)
                self._port.drop_input()
                reply, result, error = self._packets.txRxPacket(self._port, request)
            if result == sdk.COMM_SUCCESS:
                data = self._data(reply)
                if len(data) == size:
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
        """Returns a request, with zeros where the SDK puts the header and the checksum."""
        if self.line.protocol == 1:
            return [0, 0, servo_id, len(parameters) + 2, instruction, *parameters, 0]
        return [0, 0, 0, 0, servo_id, len(parameters) + 3, 0, instruction, *parameters, 0, 0]

    def _data(self, reply: list[int]) -> bytes:
        """Returns a status packet's parameters, which lie between its error byte and checksum."""
        if self.line.protocol == 1:
            return bytes(reply[5 : 3 + reply[3]])
        return bytes(reply[9 : 5 + sdk.DXL_MAKEWORD(reply[5], reply[6])])

    @contextmanager
    def _as_port_error(self) -> Iterator[None]:
        """Turns the operating system's errors into a PortError."""
        try:
            yield
        except (OSError, termios.error) as error:  # termios.error is not an OSError
            raise PortError(f"{self.path} has gone: plug the adapter in again") from error


def _open_error_message(path: str, error: Exception) -> str:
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
