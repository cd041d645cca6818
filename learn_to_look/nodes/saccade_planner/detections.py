"""Reads vision_msgs/Detection2DArray, and lets the user change what is wanted while it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node

from learn_to_look.control.detections import Box, Detections, Wanted
from learn_to_look.control.requests import Look, TargetKind
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.running import StartError
from learn_to_look.nodes.saccade_planner.parameters import Parameters

_FIELDS = {"target_class": "class_id", "target_id": "track_id"}  # of `Wanted`, by parameter


class DetectionsTopic:
    """The subscription to a detector, and the parameters that say which detections to follow.

    It gives each message to `hear` and then calls `step`. A new choice goes to `choose`.
    """

    def __init__(
        self,
        node: Node,
        stopwatch: Stopwatch,
        given: Parameters,
        hear: Callable[[Detections], None],
        step: Callable[[], None],
        choose: Callable[[Wanted], None],
    ) -> None:
        try:
            from vision_msgs.msg import Detection2DArray  # which nothing else needs
        except ImportError as error:
            raise StartError(
                "parameter 'detections_topic' needs vision_msgs: install ros-DISTRO-vision-msgs"
            ) from error
        self._stopwatch = stopwatch
        self._spot = given.spot_in_box
        self._hear = hear
        self._step = step
        self._choose = choose
        self._wanted = Wanted(given.target_class, given.target_id)
        choose(self._wanted)
        node.add_on_set_parameters_callback(self._on_parameters)
        topic = given.detections_topic
        self._messages = Polled(
            node, Detection2DArray, topic, qos.ANY_PUBLISHER_NEWEST, self._on_message, lambda: True
        )

    def poll(self) -> None:
        """Takes the messages that are waiting, without a step."""
        for message in self._messages:
            self._hear(self._detections_of(message))

    def _on_message(self, message: Any) -> None:
        self._hear(self._detections_of(message))
        self._step()

    def _on_parameters(self, parameters: Sequence[Any]) -> SetParametersResult:
        """Applies a new class or id. Integers pass too, since `ros2 param set` makes one of "7"."""
        changes = {
            _FIELDS[parameter.name]: parameter.value
            for parameter in parameters
            if parameter.name in _FIELDS
        }
        if any(type(value) not in (str, int) for value in changes.values()):
            return SetParametersResult(reason="a class or an id must be text or a whole number")
        wanted = replace(self._wanted, **{name: str(value) for name, value in changes.items()})
        if wanted != self._wanted:
            self._wanted = wanted
            self._choose(wanted)
        return SetParametersResult(successful=True)

    def _detections_of(self, message: Any) -> Detections:
        stamp = nanoseconds(message.header.stamp)
        if not stamp and message.detections:  # some detectors stamp only the detections
            stamp = nanoseconds(message.detections[0].header.stamp)
        look = Look(
            TargetKind.PIXEL,
            (0.0, 0.0, 0.0),
            stamp,
            stamp_s=self._stopwatch.seconds_at(stamp),
            received_s=self._stopwatch.now_s(),
        )
        return Detections(look, [self._box_of(detection) for detection in message.detections])

    def _box_of(self, detection: Any) -> Box:
        box = detection.bbox
        across, down = self._spot
        u = box.center.position.x + (across - 0.5) * box.size_x
        v = box.center.position.y + (down - 0.5) * box.size_y
        hypotheses = [result.hypothesis for result in detection.results]
        if not hypotheses:
            return Box((u, v), box.size_y, track_id=detection.id)
        best = max(hypotheses, key=lambda hypothesis: hypothesis.score)
        return Box((u, v), box.size_y, best.class_id, detection.id, best.score)
