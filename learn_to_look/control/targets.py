"""From the four kinds of target to one: a ray with a depth, in a frame, at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.control.frames import HISTORY_S, Frame
from learn_to_look.control.requests import Ending, Look, Status, Steps, TargetKind
from learn_to_look.control.state import PlannerState
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.pointing import angle_between
from learn_to_look.geometry.sphere import Grid
from learn_to_look.planning.targets import Target
from learn_to_look.timing.poses import PoseHistory
from learn_to_look.timing.settling import Phase

LATE_S = 0.5  # a detector may be done with a frame before it has reached the planner

_LOCATING_S = 0.15  # for the estimator to get to a frame
_FIXED_FRAMES = ("earth", "map", "odom", "world")  # by convention (REP 105), these stay put
_MOVING_RAD_S, _MOVING_SPAN_S = 0.01, 0.2  # a slower target gains a tenth of a degree in that time
_SAME_MOMENT_S, _SAME_REST_S = 0.05, 0.3  # two cameras' frames: in motion, and at rest
_UNMOVED = 1e-4  # radians or metres: far below a pixel


@dataclass(frozen=True, eq=False)
class FramedTarget:
    """A target as the base had it at `pose`, fixed in a frame in which the base has `poses`.

    Without them it is fixed to the base. One whose `frame` was named is lost when they end.
    """

    target: Target
    poses: PoseHistory | None = None
    pose: Array | None = None
    frame: str = ""
    pose_sigma_rad: float = 0.0  # of the frame that it was picked in

    def at(self, time_s: float) -> Target:
        """In the base frame of that time."""
        then = self.poses.at(time_s) if self.poses else None
        if then is None and self.frame:
            raise Ending(Status.FAULT, f"TF no longer tells where the frame '{self.frame}' is")
        if then is None or self.pose is None or np.abs(then - self.pose).max() < _UNMOVED:
            return self.target
        return self.target.moved(np.linalg.solve(then, self.pose))

    def is_moving(self, now_s: float) -> bool:
        """As the base sees it."""
        before, now = (self.at(t).seen_from(np.zeros(3)) for t in (now_s - _MOVING_SPAN_S, now_s))
        return angle_between(before, now) > _MOVING_RAD_S * _MOVING_SPAN_S


def resolve(state: PlannerState, look: Look) -> Steps[FramedTarget]:
    """Also makes sure that there is a model to aim with, and a head to move."""
    yield from prepare(state, look)
    if look.kind == TargetKind.PIXEL:
        return (yield from _camera_pixel(state, look))
    if look.kind == TargetKind.MOSAIC_PIXEL:
        return FramedTarget(Target.along((yield from _mosaic_pixel(state, look))))
    if why := state.known.belief.disorientation:
        raise Ending(Status.INVALID, why)
    if not is_through_tf(state, look):
        return FramedTarget(_target(look, np.array(look.coordinates)))
    return (yield from _in_tf_frame(state, look))


def prepare(state: PlannerState, look: Look) -> Steps[None]:
    look.check()
    check_model(state)
    yield from state.wait_until_ready()
    check_model(state)


def check_model(state: PlannerState) -> None:
    if (knowledge := state.knowledge) is None:
        return
    if knowledge.obstacle:
        raise Ending(Status.NOT_CALIBRATED, knowledge.obstacle)
    if not knowledge.belief.calibrated:
        raise Ending(Status.NOT_CALIBRATED, f"send a calibrate goal first: {knowledge.status}")


def is_through_tf(state: PlannerState, look: Look) -> bool:
    in_space = look.kind in (TargetKind.DIRECTION, TargetKind.POINT)
    return in_space and look.frame_id.lstrip("/") not in ("", state.known.base_frame)


def pixel_in(state: PlannerState, look: Look, frame: Frame) -> Array:
    """In the frame as the estimator has it, which is never mirrored."""
    if not frame.move_id:
        raise Ending(
            Status.FAULT,
            "the posture of servos without feedback is unknown until they have been moved once:"
            " look in a direction first",
        )
    if frame.size != tuple(state.known.belief.size):
        raise Ending(Status.NOT_CALIBRATED, "that frame is not of the calibration's size")
    pixel = _within(look, frame.size, "frame")
    if frame.mirrored:
        pixel[0] = frame.size[0] - 1 - pixel[0]
    return pixel


def frame_of(state: PlannerState, look: Look) -> Steps[Frame]:
    frames = state.frames
    if look.stamp == 0 and state.head.move:  # the first frames know nothing of the posture
        yield from state.wait(lambda: frames.latest and frames.latest.move_id, LATE_S)
    frame = yield from state.wait(lambda: frames.with_stamp(look.stamp), LATE_S)
    if frame is None:
        raise Ending(Status.INVALID, f"no frame of the last {HISTORY_S:g} s has that stamp")
    return frame


def expected_gaze(
    state: PlannerState, frame: Frame, first: Frame | None = None, speeds: Array | float = 0.0
) -> Gaze:
    """By the joints at its exposure. Another camera's is timed from a frame of the `first`.

    It is also turned back by what a target moves between the two, at these speeds of the joints.
    """
    belief = state.known.belief.of(frame.camera)
    first = first or frame
    if frame.phase is not Phase.MOVING:
        return belief.expect(frame.trail)
    later_s = _seconds_between(first, frame)
    time_s = state.time_of(first) + state.stamps.offset_s + later_s
    shafts = state.head.joints.shafts(np.array([time_s]))[0]
    return belief.expect(extend_trail(None, shafts - speeds * later_s))


def triangulated(
    state: PlannerState, target: Target, frame: Frame, speeds: Array | float = 0.0
) -> Target:
    """A pixel of that frame, with the depth that the other cameras' frames of its time give it."""
    for frames in state.other_cameras[: state.known.belief.camera_count - 1]:
        other = frames.nearest(frame.exposed_s)
        if not (other and other.move_id and other.size == state.known.belief.of(other.camera).size):
            continue
        at_rest = frame.phase is other.phase is Phase.SETTLED and frame.move_id == other.move_id
        if abs(_seconds_between(frame, other)) < (_SAME_REST_S if at_rest else _SAME_MOMENT_S):
            gaze = frames.registered_gaze(other) if at_rest else None
            gaze = gaze or expected_gaze(state, other, frame, speeds)
            target = state.planner.triangulate(target, other.view, gaze)
    return target


def _seconds_between(first: Frame, second: Frame) -> float:
    """Stamps are finer than arrivals, if the two cameras' agree."""
    stamped_s = second.stamp_s - first.stamp_s
    arrived_s = second.exposed_s - first.exposed_s
    return stamped_s if first.stamp and abs(stamped_s - arrived_s) < _SAME_MOMENT_S else arrived_s


def _in_tf_frame(state: PlannerState, look: Look) -> Steps[FramedTarget]:
    """With a stamp, it stays where it was then. Without one, it goes with its frame."""
    tf = state.tf
    frame = look.frame_id.lstrip("/")
    latest = state.frames.latest
    if not look.stamp or frame in (tf.world_frame, *_FIXED_FRAMES):
        poses: PoseHistory | None = tf.world
        if frame != tf.world_frame:
            poses = yield from tf.watch(frame, latest.camera_frame if latest else "")
        if poses and (pose := poses.at(state.now_s)) is not None:
            in_base = np.linalg.solve(pose, [*look.coordinates, look.kind == TargetKind.POINT])
            return FramedTarget(_target(look, in_base[:3]), poses, pose, frame)
    target = _target(look, (yield from tf.transform(look, state.known.base_frame)))
    return FramedTarget(target, tf.world, tf.world.at(look.stamp_s if look.stamp else state.now_s))


def _target(look: Look, in_base: Array) -> Target:
    if not 0 < np.abs(in_base).max() < np.inf:
        raise Ending(Status.INVALID, "a target at the head's own pivot has no direction")
    return (Target.at_point if look.kind == TargetKind.POINT else Target.along)(in_base)


def _camera_pixel(state: PlannerState, look: Look) -> Steps[FramedTarget]:
    frame = yield from frame_of(state, look)
    pixel = pixel_in(state, look, frame)
    gaze = yield from _gaze_in(state, frame)
    target = Target.at_pixel(state.known.belief, frame.view, gaze, pixel, look.coordinates[2])
    if frame.phase is Phase.SETTLED:
        target = triangulated(state, target, frame)
    sigma_rad = 0.0 if gaze.registered else float(np.linalg.norm(frame.posture_sigma))
    return FramedTarget(target, state.tf.world, state.tf.world.at(frame.exposed_s), "", sigma_rad)


def _gaze_in(state: PlannerState, frame: Frame) -> Steps[Gaze]:
    """By the picture if it has been located, else by the joints as they were at its exposure."""
    frames = state.frames
    if frame.phase is not Phase.SETTLED and not frames.registered_gaze(frame):
        yield from state.wait(lambda: frames.last_located >= frame.number, _LOCATING_S)
    return frames.registered_gaze(frame) or expected_gaze(state, frame)


def _mosaic_pixel(state: PlannerState, look: Look) -> Steps[Array]:
    mosaics = state.mosaics

    def find() -> Grid | None:
        return mosaics.get(look.stamp or next(reversed(mosaics), 0))

    if not (grid := (yield from state.wait(find, LATE_S))):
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
