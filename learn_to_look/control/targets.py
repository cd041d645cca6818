"""From the four kinds of target to a direction in the model's world."""

from __future__ import annotations

import numpy as np

from learn_to_look.control.frames import HISTORY_S, Frame
from learn_to_look.control.requests import Ending, Look, Status, Steps, TargetKind
from learn_to_look.control.state import PlannerState
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.sphere import Grid
from learn_to_look.planning.targets import Target
from learn_to_look.timing.settling import Phase

_LATE_S = 0.5  # a detector may be done with a frame before it has reached the planner
_LOCATING_S = 0.15  # for the estimator to get to a frame


def resolve(state: PlannerState, look: Look) -> Steps[tuple[Target, float]]:
    """The target, and one sigma in radians if it was picked in a frame of uncertain pose.

    Also makes sure that there is a model to aim with, and a head to move.
    """
    look.check()
    check_model(state)
    yield from state.wait_until_ready()
    check_model(state)
    if look.kind == TargetKind.PIXEL:
        return (yield from _camera_pixel(state, look))
    if look.kind == TargetKind.MOSAIC_PIXEL:
        in_base = yield from _mosaic_pixel(state, look)
    elif look.frame_id.lstrip("/") in ("", state.known.base_frame):
        in_base = np.array(look.coordinates)
    else:
        in_base = yield from state.to_base_frame(look, state.known.base_frame)
    if not 0 < np.abs(in_base).max() < np.inf:
        raise Ending(Status.INVALID, "a target at the head's own pivot has no direction")
    return (Target.at_point if look.kind == TargetKind.POINT else Target.along)(in_base), 0.0


def check_model(state: PlannerState) -> None:
    if (knowledge := state.knowledge) is None:
        return
    if knowledge.obstacle:
        raise Ending(Status.NOT_CALIBRATED, knowledge.obstacle)
    if not knowledge.belief.calibrated:
        raise Ending(Status.NOT_CALIBRATED, f"send a calibrate goal first: {knowledge.status}")


def _camera_pixel(state: PlannerState, look: Look) -> Steps[tuple[Target, float]]:
    frames = state.frames
    if look.stamp == 0 and state.head.move:  # the first frames know nothing of the posture
        yield from state.wait(lambda: frames.latest and frames.latest.move_id, _LATE_S)
    frame = yield from state.wait(lambda: frames.with_stamp(look.stamp), _LATE_S)
    if frame is None:
        raise Ending(Status.INVALID, f"no frame of the last {HISTORY_S:g} s has that stamp")
    if not frame.move_id:
        raise Ending(
            Status.FAULT,
            "the posture of servos without feedback is unknown until they have been moved once:"
            " look in a direction first",
        )
    pixel = _within(look, frame.size, "frame")
    if frame.mirrored:
        pixel[0] = frame.size[0] - 1 - pixel[0]
    gaze = yield from _gaze_in(state, frame)
    belief = state.known.belief
    if frame.size != tuple(belief.size):
        raise Ending(Status.NOT_CALIBRATED, "that frame is not of the calibration's size")
    pose_sigma_rad = 0.0 if gaze.registered else float(np.linalg.norm(frame.posture_sigma))
    return Target.at_pixel(belief, frame.view, gaze, pixel), pose_sigma_rad


def _gaze_in(state: PlannerState, frame: Frame) -> Steps[Gaze]:
    frames = state.frames
    if gaze := frames.registered_gaze(frame):
        return gaze
    if frame.phase is not Phase.SETTLED:  # only the picture can tell where the head was
        yield from state.wait(lambda: frames.last_located >= frame.number, _LOCATING_S)
    return frames.registered_gaze(frame) or state.known.belief.expect(frame.trail)


def _mosaic_pixel(state: PlannerState, look: Look) -> Steps[Array]:
    mosaics = state.mosaics

    def find() -> Grid | None:
        return mosaics.get(look.stamp or next(reversed(mosaics), 0))

    if not (grid := (yield from state.wait(find, _LATE_S))):
        if mosaics:
            raise Ending(Status.INVALID, "no recent mosaic has that stamp")
        raise Ending(Status.INVALID, "there is no mosaic until something subscribes to it")
    return grid.direction(*_within(look, (grid.width, grid.height), "mosaic"))


def _within(look: Look, size: tuple[int, int], what: str) -> Array:
    pixel = np.array(look.coordinates[:2])
    if (pixel < -0.5).any() or (pixel > size).any():
        where = "({:g}, {:g}) is outside the {}x{} ".format(*pixel, *size)
        raise Ending(Status.INVALID, f"the pixel {where}{what}")
    return pixel
