"""A new client's first answer, from a server that is slow to discover it."""

import signal
import time

import pytest

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")

from std_srvs.srv import Trigger

from learn_to_look.nodes.common.handshake import Handshake


def test_it_is_done_only_once_the_server_has_heard_of_the_client_also_after_a_restart(ros):
    planner = ros.start("saccade_planner", "head")
    ros.call(Trigger, "head/resume")
    planner.process.send_signal(signal.SIGSTOP)
    try:
        client = ros.node.create_client(Trigger, "head/resume")
        handshake = Handshake(ros.node, "head/resume")
        ros.wait_until(client.service_is_ready)  # which is why that is not enough
        until_s = time.monotonic() + 0.6
        assert ros.wait_until(lambda: handshake.done() or (time.monotonic() > until_s and 2)) == 2
    finally:
        planner.process.send_signal(signal.SIGCONT)
    for _ in range(2):
        ros.wait_until(handshake.done)
        ros.wait_until(client.service_is_ready)
        assert ros.result(client.call_async(Trigger.Request())).success
        planner.interrupt()
        planner.start()
    ros.wait_until(handshake.done)
