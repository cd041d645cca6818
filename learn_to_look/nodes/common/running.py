"""Runs nodes until the process is asked to end, and lets them clean up despite further signals."""

import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import cv2
import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_S = 0.1  # the longest that a request to end goes unnoticed
_IDLE_S = 1.0  # the longest wait: rclpy is not woken by a future that another thread completes
_LEAVING_S = 10  # for the middleware to shut down, which takes under a second unless it hangs
_SIGEV_THREAD = 2  # see sigevent(7)

ENDING = threading.Event()  # the process has been asked to end; a start that waits must heed it


class StartError(Exception):
    """A node cannot start. The message names the cause, and is shown without a traceback."""


def run(*factories: Callable[[], Node]) -> None:
    """Creates and spins the nodes until a signal arrives. It is the body of every executable.

    A node cleans up in `destroy_node`, while ROS still works. A StartError exits with code 2.

    Under `ros2 launch` one Ctrl-C arrives twice, and Python's own handler would break into the
    cleanup with the second. So signals only ever set a flag.

    Fast DDS can hang for good, holding the GIL, if it hears from another process while its last
    node goes (https://github.com/eProsima/Fast-DDS/issues/6513). So the nodes' handles outlive all
    cleanup, however long that takes, and from then on a timer ends a process that cannot leave.
    """
    first_signal = threading.Lock()

    def end(*_: object) -> None:
        # A second signal inside `set` would deadlock on it.
        if first_signal.acquire(blocking=False):
            ENDING.set()

    for number in _SIGNALS:
        signal.signal(number, end)
    cv2.setNumThreads(1)  # the pictures are small, and idle workers spin
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    with ExitStack() as leaving:
        leaving.callback(rclpy.shutdown)
        exit_code = 1
        try:
            _serve(factories, leaving)
            exit_code = 0
        except StartError as error:
            get_logger("learn_to_look").fatal(str(error))
            exit_code = 2
            sys.exit(exit_code)
        finally:
            for number in _SIGNALS:  # Python drops its handlers on the way out, but keeps SIG_IGN
                signal.signal(number, signal.SIG_IGN)
            _exit_after(_LEAVING_S, exit_code)


def _serve(factories: Sequence[Callable[[], Node]], leaving: ExitStack) -> None:
    """Creates the nodes, spins them and destroys them. What can hang is left to `leaving`."""
    with ExitStack() as cleanup:
        nodes = []
        for factory in factories:
            node = factory()
            nodes.append(node)
            leaving.enter_context(node.handle)
            cleanup.callback(node.destroy_node)
        # A thread for each node: learning must not hold up `stop` in a shared process.
        with ThreadPoolExecutor(len(nodes)) as threads:
            spinning = [threads.submit(spin, node, ENDING) for node in nodes]
            # Only this thread runs handlers, and a signal that lands on another won't wake it.
            while wait(spinning, _POLL_S).not_done:
                pass
        for future in spinning:
            executor = future.result()
            leaving.callback(executor.shutdown)


class _TimerEvent(ctypes.Structure):
    """Linux's `struct sigevent`."""

    _fields_ = (
        ("argument", ctypes.c_long),
        ("signal", ctypes.c_int),
        ("kind", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("unused", ctypes.c_char * 48),
    )


def _exit_after(seconds: int, exit_code: int) -> None:
    """Has a thread of the C library call `_exit`. That needs no GIL, and keeps the exit code."""
    libc = ctypes.CDLL("librt.so.1")
    timer = ctypes.c_void_p()
    function = ctypes.cast(libc._exit, ctypes.c_void_p)
    event = _TimerEvent(argument=exit_code, kind=_SIGEV_THREAD, function=function)
    libc.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer))
    interval_and_delay = (ctypes.c_long * 4)(0, 0, seconds, 0)  # struct itimerspec
    libc.timer_settime(timer, 0, interval_and_delay, None)


def spin(node: Node, ending: threading.Event) -> SingleThreadedExecutor:
    """Serves the node's callbacks, one at a time, until `ending` is set. Sets it on an error.

    Shut the executor down once no future needs it: the garbage collector may finalise its guard
    condition first, and rclpy then prints a traceback.
    """
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    alarm = node.create_guard_condition(lambda: None)  # cheaper than frequent timeouts
    idle = node.create_timer(_IDLE_S, lambda: None, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def wake_at_end() -> None:
        ending.wait()
        alarm.trigger()

    waker = threading.Thread(target=wake_at_end)
    waker.start()
    try:
        while not ending.is_set():
            executor.spin_once()
    finally:
        ending.set()
        waker.join()
        node.destroy_timer(idle)
        executor.remove_node(node)
    return executor
