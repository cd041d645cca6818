"""A simulated robot for tests, which run on machines that may be very busy.

Importing this skips the test module where there is no ROS.
"""

import pytest

pytest.importorskip(
    "learn_to_look_interfaces.msg", reason="needs ROS 2 and the built interfaces: run `make test`"
)

from diagnostic_msgs.msg import DiagnosticArray

from learn_to_look.testing.simulated_robot import SimulatedRobot

PATIENT = {"look_timeout_s": 60.0}


class Robot(SimulatedRobot):
    """Small frames, and looks that may take long."""

    def __init__(self, ros, namespace="", remap=None, simulator=(), saccade_planner=(), **others):
        if simulator is not None:
            simulator = {"size": [320, 240], **dict(simulator)}
        if saccade_planner is not None:
            saccade_planner = {**PATIENT, **dict(saccade_planner)}
        super().__init__(
            ros, namespace, remap, simulator=simulator, saccade_planner=saccade_planner, **others
        )
        self._reports = ros.listen(DiagnosticArray, "/diagnostics")

    def wait_for_diagnosis(self, node, words):
        """The node's next status on /diagnostics that has these words."""
        start = len(self._reports)

        def said():
            statuses = (report.status[0] for report in self._reports[start:])
            return next(
                (s for s in statuses if s.name == self.name(node) and words in s.message), 0
            )

        return self.sandbox.wait_until(said, f"{node} to say '{words}'")
