"""Runs nodes until the process is asked to end, and lets them tidy up however often it is asked."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_S = 0.1  # the longest that a request to end goes unnoticed
_IDLE_S = 1.0  # the longest wait: rclpy is not woken by a future that another thread completes
_LEAVING_S = 10  # for the middleware to shut down, which takes under a second unless it hangs

ENDING = threading.Event()  # the process has been asked to end; a start that waits must heed it


class StartError(Exception):
    """A node cannot start. The message names the cause, and is shown without a traceback."""


def home_of(namespace: str) -> Path:
    """The folder in which a head's nodes keep what outlasts them."""
    home = os.environ.get("ROS_HOME") or "~/.ros"
    return Path(home, "learn_to_look", namespace.strip("/")).expanduser()


def run(*factories: Callable[[], Node]) -> None:
    """The body of every executable. A node tidies up in `destroy_node`, while ROS still works.

    Under `ros2 launch` one Ctrl-C arrives twice, and Python's own handler would break into the
    tidying with the second. So signals only ever set a flag.

    Fast DDS can hang for good, holding the GIL, if it hears from another process while its last
    node goes (https://github.com/eProsima/Fast-DDS/issues/6513). So the nodes' handles outlive all
    tidying, however long that takes, and from then on an alarm ends a process that cannot leave.
    """
    first = threading.Lock()

    def end(*_: object) -> None:
        if first.acquire(blocking=False):  # a second signal inside `set` would deadlock on it
            ENDING.set()

    for number in _SIGNALS:
        signal.signal(number, end)
    cv2.setNumThreads(1)  # the pictures are small, and idle workers spin
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        with ExitStack() as leaving, ExitStack() as tidying:
            tidying.callback(signal.alarm, _LEAVING_S)
            nodes = []
            for factory in factories:
                nodes.append(factory())
                leaving.enter_context(nodes[-1].handle)
                tidying.callback(nodes[-1].destroy_node)
            # A thread for each node: learning must not hold up `stop` in a shared process.
            with ThreadPoolExecutor(len(nodes)) as threads:
                spinning = [threads.submit(spin, node, ENDING) for node in nodes]
                # Only this thread runs handlers, and a signal that lands on another won't wake it.
                while wait(spinning, _POLL_S).not_done:
                    pass
            for each in spinning:
                leaving.callback(each.result().shutdown)
    except StartError as error:
        get_logger("learn_to_look").fatal(str(error))
        sys.exit(2)
    finally:
        for number in _SIGNALS:  # Python drops its handlers on the way out, but keeps SIG_IGN
            signal.signal(number, signal.SIG_IGN)
        rclpy.shutdown()


def spin(node: Node, ending: threading.Event) -> SingleThreadedExecutor:
    """Serves the node's callbacks, one at a time, until `ending` is set. Sets it on an error.

    Shut the executor down once no future needs it: the garbage collector may finalise its guard
    condition first, and rclpy then prints a traceback.
    """
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    alarm = node.create_guard_condition(lambda: None)  # cheaper than frequent timeouts
    waker = threading.Thread(target=lambda: ending.wait() and alarm.trigger())
    waker.start()
    try:
        while not ending.is_set():
            executor.spin_once(_IDLE_S)
    finally:
        ending.set()
        waker.join()
        executor.remove_node(node)
    return executor
