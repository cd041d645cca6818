"""A simulated robot for tests, which run on machines that may be very busy."""

from learn_to_look.nodes.simulated_robot import SimulatedRobot

PATIENT = {"silence_s": 10.0, "look_timeout_s": 60.0}


class Robot(SimulatedRobot):
    """Small frames, and a planner that is slow to give the others up for dead."""

    def __init__(self, ros, namespace="", remap=None, simulator=(), saccade_planner=(), **others):
        if simulator is not None:
            simulator = {"size": [320, 240], **dict(simulator)}
        if saccade_planner is not None:
            saccade_planner = {**PATIENT, **dict(saccade_planner)}
        super().__init__(
            ros, namespace, remap, simulator=simulator, saccade_planner=saccade_planner, **others
        )
