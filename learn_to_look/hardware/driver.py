"""The thread that owns a port: it connects, commands, polls and reconnects."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise

from learn_to_look.hardware.bus import MAX_ID, Bus
from learn_to_look.hardware.joint import Joint, Waypoint
from learn_to_look.hardware.problem import BusError, PortError, Problem
from learn_to_look.hardware.scan import find_line
from learn_to_look.hardware.servo import Servo

_POLL_S = 0.02  # 50 Hz: about as fast as two servos answer at their factory baud rate
_RETRY_S = 0.5  # seldom enough that a missing servo does not slow the others
_FINAL_STOP_REPEATS = 3  # no poll follows the final stop, so none could notice that it was lost


class Driver:
    """A thread that keeps the joints on one port engaged, from its creation until `close`.

    `on_angles` gets the angles that were just read, by name; a joint that gave none is left out.
    `on_problem` gets the reason. Both are called from the driver's thread, and `on_problem` also
    from `command`. A `baud_rate` or `protocol` of 0 is detected.
    """

    def __init__(
        self,
        port: str,
        joints: Sequence[Joint],
        on_angles: Callable[[dict[str, float]], None],
        on_problem: Callable[[Problem], None],
        *,
        baud_rate: int = 0,
        protocol: int = 0,
        hold_at_shutdown: bool = True,
    ) -> None:
        self.joints = {joint.name: joint for joint in joints}
        self._ids = [joint.id for joint in joints]
        if not joints or len(self.joints) < len(joints):
            raise ValueError("joints: give at least one name, and each only once")
        ids_in_range = all(0 <= servo_id <= MAX_ID for servo_id in self._ids)
        if len(set(self._ids)) < len(joints) or not ids_in_range:
            raise ValueError(f"ids: give each joint an ID of its own, from 0 to {MAX_ID}")
        self.bus: Bus | None = None  # the last on which servos answered
        self._port = port
        self._baud_rate = baud_rate
        self._protocol = protocol
        self._on_angles = on_angles
        self._on_problem = on_problem
        self._hold_at_shutdown = hold_at_shutdown
        self._retry_at = dict.fromkeys(self.joints, -math.inf)
        self._plans: dict[str, Sequence[Waypoint]] = {}
        self._plans_lock = threading.Lock()
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._thread = ThreadPoolExecutor(1, "dynamixel")
        self._running = self._thread.submit(self._run)

    def command(self, plans: Mapping[str, Sequence[Waypoint]]) -> None:
        """Gives joints new plans; an empty plan stops its joint. After a ValueError none moves.

        A joint that is not engaged refuses at once, so that it cannot start off when it recovers.
        """
        for name, plan in plans.items():
            if name not in self.joints:
                raise ValueError(f"there is no joint {name!r}, only {', '.join(self.joints)}")
            if not all(math.isfinite(point.position_rad) for point in plan):
                raise ValueError(f"a position of {name} is not finite")
            if any(a.time_s >= b.time_s for a, b in pairwise(plan)):
                raise ValueError("the times of its points do not increase")
        with self._plans_lock:
            for name, plan in plans.items():
                if self.joints[name].servo:
                    self._plans[name] = plan
                else:
                    self._on_problem(self.joints[name].fault)
        self._wake.set()

    def check(self) -> None:
        """Raises whatever has ended the thread, so that a dead driver cannot look alive."""
        if self._running.done():
            self._running.result()

    def close(self) -> None:
        """Stops the joints where they are, and frees the port."""
        self._closing.set()
        self._thread.shutdown()
        self.check()

    def _run(self) -> None:
        """Connects, and connects again after each bus error, until the driver is closed."""
        while not self._closing.is_set():
            try:
                with closing(Bus(self._port)) as bus:
                    find_line(bus, self._ids, self._baud_rate, self._protocol)
                    bus.bad_replies = 0
                    self.bus = bus
                    self._serve(bus)
            except BusError as error:
                for joint in self.joints.values():
                    joint.release(error)
                self._dispatch()
                self._closing.wait(_RETRY_S)

    def _serve(self, bus: Bus) -> None:
        """Polls and commands the joints. However that ends, it tries to stop them."""
        try:
            while not self._closing.is_set():
                next_round_s = time.monotonic() + _POLL_S
                self._poll_all(bus)
                self._dispatch_until(next_round_s)
        finally:
            with suppress(PortError):
                self._stop_all()

    def _poll_all(self, bus: Bus) -> None:
        angles_rad = {}
        for name, joint in self.joints.items():
            angle_rad = self._poll(bus, joint)
            if angle_rad is not None:
                angles_rad[name] = angle_rad
            self._dispatch()  # after each servo, so that a stop never waits for a whole round
        if angles_rad:
            self._on_angles(angles_rad)

    def _dispatch_until(self, deadline_s: float) -> None:
        """Sleeps until the deadline, but wakes to dispatch each command that arrives."""
        while True:
            left_s = deadline_s - time.monotonic()
            if left_s <= 0 or not self._wake.wait(left_s):
                return
            self._dispatch()

    def _poll(self, bus: Bus, joint: Joint) -> float | None:
        """Polls a joint, engaging it first if need be. Only a port's error affects the others."""
        try:
            if joint.servo is None and time.monotonic() >= self._retry_at[joint.name]:
                self._retry_at[joint.name] = time.monotonic() + _RETRY_S
                joint.engage(Servo(bus, joint.id))
            return joint.poll()
        except PortError:
            raise
        except BusError as error:
            joint.release(error)
            return None

    def _dispatch(self) -> None:
        """Hands new plans to the joints, sends the goals that are due, and reports problems."""
        self._wake.clear()
        with self._plans_lock:
            plans = self._plans
            self._plans = {}
        for name, joint in self.joints.items():
            if name in plans:
                joint.follow(plans[name])
            joint.advance()
            while joint.problems:
                self._on_problem(joint.problems.popleft())

    def _stop_all(self) -> None:
        """Stops every joint. If the driver is closing and is not to hold, turns torque off too."""
        for joint in self.joints.values():
            if joint.servo:
                joint.follow([])
            for _ in range(_FINAL_STOP_REPEATS):
                joint.resend()
            if joint.servo and self._closing.is_set() and not self._hold_at_shutdown:
                joint.servo.set_torque(False)
