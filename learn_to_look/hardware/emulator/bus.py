"""The wire and the USB adapter: a pseudo-terminal that can garble, delay and be unplugged."""

import os
import random
import select
import termios
import threading
import time
import tty
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from learn_to_look.hardware.emulator.packets import Request, take_request
from learn_to_look.hardware.emulator.servo import EmulatedServo

_IDLE_S = 0.05  # the longest wait for a request, and so for noticing `unplug`


class _DelayedReply(NamedTuple):
    due_s: float
    packet: bytes


@dataclass
class Faults:
    """The shares of replies that are corrupted, and that come late."""

    corrupt: float = 0.0
    late: float = 0.0
    late_by_s: float = 0.05  # the SDK gives up after 0.034


class EmulatedBus:
    """Servos behind `port`, a symbolic link that comes and goes as /dev/ttyUSB0 does."""

    def __init__(self, port: str | Path, servos: Sequence[EmulatedServo], seed: int = 0) -> None:
        self.port = str(port)
        self.servos = list(servos)
        self.faults = Faults()
        self._random = random.Random(seed)
        self._unplugged = threading.Event()
        self.plug()

    def plug(self) -> None:
        """Creates the port, and starts to serve requests on it."""
        link = Path(self.port)
        # Only a link to a pseudo-terminal, left by a killed emulator, is ours to replace.
        if link.is_symlink() and link.readlink().parent == Path("/dev/pts"):
            link.unlink()
        if os.path.lexists(link):
            raise ValueError(f"port: {link} exists already; name a path for the emulator to create")
        self._wire, self._device = os.openpty()
        tty.setraw(self._device)
        os.set_blocking(self._wire, False)
        link.symlink_to(os.ttyname(self._device))
        self._unplugged.clear()
        self._thread = threading.Thread(target=self._run, name="emulated bus", daemon=True)
        self._thread.start()

    def unplug(self) -> None:
        """Removes the port, even while it is in use. The servos keep their power."""
        if self._unplugged.is_set():
            return
        self._unplugged.set()
        self._thread.join()
        Path(self.port).unlink(missing_ok=True)
        os.close(self._wire)
        os.close(self._device)

    def close(self) -> None:
        self.unplug()

    def _run(self) -> None:
        stream = bytearray()
        delayed: deque[_DelayedReply] = deque()
        while not self._unplugged.is_set():
            wait_s = max(delayed[0].due_s - time.monotonic(), 0) if delayed else _IDLE_S
            readable, _, _ = select.select([self._wire], [], [], wait_s)
            if readable:
                stream += os.read(self._wire, 4096)
            else:
                stream.clear()  # a servo gives up on half a packet
            while delayed and delayed[0].due_s <= time.monotonic():
                self._transmit(delayed.popleft().packet)
            while request := take_request(stream):
                reply = self._reply(request)
                if not reply:
                    continue
                if self._random.random() < self.faults.late:
                    delayed.append(_DelayedReply(time.monotonic() + self.faults.late_by_s, reply))
                else:
                    self._transmit(reply)

    def _reply(self, request: Request) -> bytes:
        """Passes a request to the servos at the port's baud rate, and returns what comes back."""
        port_speed = termios.tcgetattr(self._device)[tty.OSPEED]
        replies = []
        for servo in self.servos:
            if getattr(termios, f"B{servo.baud_rate}") != port_speed:
                continue
            if packet := servo.serve(request):
                replies.append(packet)
        if not replies:
            return b""
        reply = bytearray(replies[0])
        if len(replies) > 1:  # two servos with one ID talk over each other
            reply[-1] ^= 0xFF
        elif self._random.random() < self.faults.corrupt:
            index = self._random.randrange(len(reply))
            bit = self._random.randrange(8)
            reply[index] ^= 1 << bit
        return bytes(reply)

    def _transmit(self, reply: bytes) -> None:
        _, writable, _ = select.select([], [self._wire], [], 0)
        if writable:  # a full buffer loses the reply, as a real one does
            os.write(self._wire, reply)
