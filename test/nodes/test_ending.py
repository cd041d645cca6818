"""Nodes that are asked to end."""

import ctypes
import os
import signal
import sys

import pytest

STUBBORN = """
import ctypes, os, sys, time
from rclpy.node import Node
from learn_to_look.nodes.common import running

class Stubborn(Node):
    def __init__(self):
        super().__init__("stubborn")
        self.context.on_shutdown(self.hang)
        if len(sys.argv) == 1:
            raise running.StartError("no file was named")

    def destroy_node(self):
        super().destroy_node()
        time.sleep(2)
        print("still tidying", flush=True)
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.01)

    def hang(self):
        ctypes.PyDLL(None).sleep(600)  # which keeps the GIL

running._LEAVING_S = 1
running.run(Stubborn)
"""


def test_a_node_ends_whichever_of_its_threads_the_signal_lands_on(ros, tmp_path):
    process = ros.start("servo_emulator", port=tmp_path / "port").process
    ros.wait_until((tmp_path / "port").exists, "its start")
    thread = max(int(each) for each in os.listdir(f"/proc/{process.pid}/task"))
    assert ctypes.CDLL(None).tgkill(process.pid, thread, signal.SIGINT) == 0
    assert process.wait(30) == 0


def test_slow_tidying_is_finished_and_a_hang_after_it_is_cut_short(ros, tmp_path):
    node = ros.run([sys.executable, "-c", STUBBORN, str(tmp_path / "tidy")])
    ros.wait_until(lambda: "stubborn" in ros.node.get_node_names(), "its start")
    node.process.send_signal(signal.SIGINT)
    ros.wait_until(lambda: "still tidying\n" in node.log, "tidying that outlasts the timer's time")
    assert "stubborn" in ros.node.get_node_names()  # the step that can hang is yet to come
    (tmp_path / "tidy").touch()
    assert node.process.wait(60) == 0


def test_a_start_that_fails_keeps_its_message_and_exit_code_through_a_hang(ros):
    node = ros.run([sys.executable, "-c", STUBBORN])
    assert node.process.wait(60) == 2 and "no file was named" in node.log


def test_a_process_that_will_not_end_shows_where_it_is(ros, monkeypatch):
    deaf = "import signal; signal.signal(2, signal.SIG_IGN); print('deaf'); signal.pause()"
    node = ros.run([sys.executable, "-uc", deaf])
    ros.wait_until(lambda: "deaf" in node.log, "its start")
    monkeypatch.setattr("learn_to_look.testing.sandbox.TIMEOUT_S", 0.1)
    with pytest.raises(TimeoutError, match="line 1 in <module>"):
        node.interrupt()
