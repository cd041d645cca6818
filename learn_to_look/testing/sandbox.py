"""An isolated ROS graph for the demo, the tests and the benchmark.

Its traffic stays on the local host, in a domain that no other sandbox uses, and it has its own ROS
home folder. So it can neither move a real head nor touch a real calibration.
"""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import rclpy
import yaml
from ament_index_python.packages import get_package_share_directory
from rclpy.signals import SignalHandlerOptions

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.handshake import Handshake
from learn_to_look.nodes.common.running import spin

_T = TypeVar("_T")

TIMEOUT_S = 60.0  # for any one wait: only a hang takes as long, even on a loaded machine
_DOMAINS = range(60, 100)  # away from the low numbers that robots use


class NodeProcess:
    """A running command, whose output goes to a log file."""

    def __init__(self, command: list[str], log_path: Path) -> None:
        self.command = command
        self._log_path = log_path
        self.start()

    def start(self) -> None:
        """Starts it, or starts it again after it has ended."""
        with self._log_path.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
            )

    @property
    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def interrupt(self) -> int:
        """Ends it as Ctrl-C does, and returns its exit code.

        If it hangs, raises a TimeoutError that shows its stacks.
        """
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGABRT)  # see PYTHONFAULTHANDLER
            self.process.wait()
            raise TimeoutError(f"{self.command} did not end\n{self.log}") from None
        finally:
            self.kill()


class Sandbox:
    """A context that runs nodes as processes, and talks to them through `node`.

    A thread spins that node. `on_exit(callback)` registers a clean-up for after it has stopped.
    While the sandbox is open, this process's environment names its domain, so other child
    processes join it too.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: list[NodeProcess] = []
        self._file_numbers = itertools.count()
        self._clients: dict[str, Any] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> "Sandbox":
        self._isolate()
        self.context = rclpy.Context()
        rclpy.init(args=[], context=self.context, signal_handler_options=SignalHandlerOptions.NO)
        self._cleanup.callback(self.context.shutdown)
        self.node = rclpy.create_node("sandbox", context=self.context)
        self._cleanup.callback(self.node.destroy_node)
        after_spinning = self._cleanup.enter_context(ExitStack())
        self.on_exit = after_spinning.callback
        stopping = threading.Event()
        spinner = threading.Thread(target=spin, args=(self.node, stopping), daemon=True)
        spinner.start()
        self._cleanup.callback(spinner.join)
        self._cleanup.callback(stopping.set)
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            for node in self.processes:  # all at once, since each takes a moment
                node.process.send_signal(signal.SIGINT)
            for node in self.processes:
                self._cleanup.callback(node.interrupt)

    def start(
        self,
        executable: str,
        namespace: str = "/",
        remap: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        **parameters: Any,
    ) -> NodeProcess:
        """Starts an executable of this package with these parameters."""
        module = f"learn_to_look.nodes.{executable}"
        command = [sys.executable, "-m", module, *arguments, "--ros-args"]
        remappings = {"__ns": "/" + namespace.strip("/"), **(remap or {})}
        for source, target in remappings.items():
            command += ["--remap", f"{source}:={target}"]
        if parameters:
            path = self.folder / f"{next(self._file_numbers)}.yaml"
            # The trip through JSON leaves plain types, since ROS reads no YAML tags or aliases.
            plain = json.loads(json.dumps(parameters, default=str))
            path.write_text(yaml.safe_dump({"/**": {"ros__parameters": plain}}))
            command += ["--params-file", str(path)]
        return self.run(command)

    def run(self, command: list[str]) -> NodeProcess:
        """Starts any command, to be interrupted at the end."""
        process = NodeProcess(command, self.folder / f"{next(self._file_numbers)}.log")
        self.processes.append(process)
        return process

    def listen(self, kind: Any, topic: str, quality: Any = qos.EVENTS) -> list[Any]:
        """Subscribes to a topic, and returns a list to which each message is appended."""
        messages: list[Any] = []
        self.node.create_subscription(
            kind, topic, lambda message: messages.append(message), quality
        )
        return messages

    def publisher(self, kind: Any, topic: str, quality: Any = qos.EVENTS) -> Any:
        """Creates a publisher, and returns it once it has a subscriber."""
        publisher = self.node.create_publisher(kind, topic, quality)
        self.wait_until(publisher.get_subscription_count, f"a subscriber to {topic}")
        return publisher

    def call_async(self, kind: Any, service: str, /, **fields: Any) -> Any:
        """Calls a service once it is ready, and returns the future to pass to `result`."""
        if service not in self._clients:
            client = self.node.create_client(kind, service, qos_profile=qos.SERVICES)
            self._clients[service] = client, Handshake(self.node, service)
        client, handshake = self._clients[service]
        self.wait_until(client.service_is_ready, f"the service {service}")
        self.wait_until(handshake.done, f"the service {service} to know its client")
        return client.call_async(kind.Request(**fields))

    def call(self, kind: Any, service: str, /, **fields: Any) -> Any:
        """Calls a service with these request fields, and returns its response."""
        return self.result(self.call_async(kind, service, **fields))

    def result(self, future: Any, timeout_s: float = TIMEOUT_S) -> Any:
        """Waits for a future, and returns its result."""
        self.wait_until(future.done, "an answer", timeout_s)
        return future.result()

    def wait_until(
        self,
        condition: Callable[[], _T],
        what: str = "a condition",
        timeout_s: float = TIMEOUT_S,
        period_s: float = 0.005,
    ) -> _T:
        """Polls a condition, and returns its first true value.

        Raises TimeoutError, or ChildProcessError if a node crashes. Both carry every node's log.
        """
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {timeout_s:g} s for {what}\n{self.logs()}")
            if any(node.process.poll() == 1 for node in self.processes):
                raise ChildProcessError(f"a node crashed during the wait for {what}\n{self.logs()}")
            time.sleep(period_s)
        return value

    def logs(self) -> str:
        """Returns the output of every process, each under its name."""
        text = ""
        for node in self.processes:
            # Of `python -m MODULE`, this is the module. Other commands may be shorter.
            name = node.command[2] if len(node.command) > 2 else node.command[-1]
            text += f"--- {name}\n{node.log}"
        return text

    def _isolate(self) -> None:
        """Points this process's environment at the sandbox, until it closes."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # Callbacks run in reverse, so the environment is cleared and then restored.
        self._cleanup.callback(os.environ.update, dict(os.environ))
        self._cleanup.callback(os.environ.clear)
        for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOG_DIR", "CYCLONEDDS_URI"):
            os.environ.pop(name, None)
        profile = Path(get_package_share_directory("learn_to_look"), "config", "fastdds.xml")
        os.environ.update(
            ROS_DOMAIN_ID=str(self._claim_domain()),
            ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
            ROS_HOME=str(self.folder / "ros_home"),
            FASTRTPS_DEFAULT_PROFILES_FILE=str(profile),
            FASTDDS_DEFAULT_PROFILES_FILE=str(profile),  # its name from Kilted on
            OPENBLAS_NUM_THREADS="1",
            PYTHONFAULTHANDLER="1",
        )
        if os.environ.get("ROS_DISTRO") == "humble":  # which has no discovery range
            os.environ["ROS_LOCALHOST_ONLY"] = "1"

    def _claim_domain(self) -> int:
        """Locks a free ROS domain, and returns its ID.

        The lock is an abstract socket, which leaves no file and ends with its process.
        """
        lock = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        for step in range(len(_DOMAINS)):
            domain = _DOMAINS[(os.getpid() + step) % len(_DOMAINS)]
            try:
                lock.bind(f"\0learn_to_look_domain_{domain}")
            except OSError:
                continue
            return domain
        raise RuntimeError(f"all {len(_DOMAINS)} sandbox domains are in use")
