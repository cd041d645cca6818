"""Resolves the four kinds of target into one: a ray with a depth, in a frame, at a time."""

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
_MOVING_SPAN_S = 0.2  # over which a target's speed is measured
_MOVING_RAD_S = 0.01  # a slower target gains only a tenth of a degree in that time
_SAME_MOMENT_S = 0.05  # the most between two cameras' frames that are paired, in motion
_SAME_REST_S = 0.3  # and at rest
_UNMOVED = 1e-4  # radians or metres: far below a pixel


@dataclass(frozen=True, eq=False)
class FramedTarget:
    """A target that is fixed in some TF frame, in which the base may move.

    `poses` is the history of the base's pose in that frame, and `target` is in the base frame as
    it was at `pose`. Without poses the target is fixed to the base, unless the request named the
    `frame`: then it is lost when they end.
    """

    target: Target
    poses: PoseHistory | None = None
    pose: Array | None = None
    frame: str = ""
    pose_sigma_rad: float = 0.0  # of the gaze in the picture that it was picked in

    def at(self, time_s: float) -> Target:
        """Returns the target in the base frame of that time."""
        then = self.poses.at(time_s) if self.poses else None
        if then is None and self.frame:
            raise Ending(Status.FAULT, f"TF no longer tells where the frame '{self.frame}' is")
        if then is None or self.pose is None or np.abs(then - self.pose).max() < _UNMOVED:
            return self.target
        return self.target.moved(np.linalg.solve(then, self.pose))

    def is_moving(self, now_s: float) -> bool:
        """Returns whether the target's direction is changing, as seen from the base."""
        origin = np.zeros(3)
        before = self.at(now_s - _MOVING_SPAN_S).seen_from(origin)
        now = self.at(now_s).seen_from(origin)
        return angle_between(before, now) > _MOVING_RAD_S * _MOVING_SPAN_S


def resolve(state: PlannerState, look: Look) -> Steps[FramedTarget]:
    """Returns the look's target, once there is a model to aim with and a head to move."""
    yield from prepare(state, look)
    if look.kind == TargetKind.PIXEL:
        return (yield from _camera_pixel(state, look))
    if look.kind == TargetKind.MOSAIC_PIXEL:
        direction = yield from _mosaic_pixel(state, look)
        return FramedTarget(Target.along(direction))
    if why := state.known.belief.orientation_problem:
        raise Ending(Status.INVALID, why)
    if not is_through_tf(state, look):
        return FramedTarget(_target(look, np.array(look.coordinates)))
    return (yield from _in_tf_frame(state, look))


def prepare(state: PlannerState, look: Look) -> Steps[None]:
    """Raises unless the look is valid, and then waits for a calibrated head that may move."""
    look.check()
    yield from wait_for_model(state)


def wait_for_model(state: PlannerState) -> Steps[None]:
    """Waits until the head may move. Raises if it is not calibrated, before or after the wait."""
    check_model(state)
    yield from state.wait_until_ready()
    check_model(state)


def check_model(state: PlannerState) -> None:
    """Raises if the estimator has published a model, and that cannot be aimed with."""
    knowledge = state.knowledge
    if knowledge is None:
        return
    if knowledge.obstacle:
        raise Ending(Status.NOT_CALIBRATED, knowledge.obstacle)
    if not knowledge.belief.calibrated:
        raise Ending(Status.NOT_CALIBRATED, f"send a calibrate goal first: {knowledge.status}")


def is_through_tf(state: PlannerState, look: Look) -> bool:
    """Returns whether the look is a direction or a point in a frame other than the base's."""
    in_space = look.kind in (TargetKind.DIRECTION, TargetKind.POINT)
    return in_space and look.frame_id.lstrip("/") not in ("", state.known.base_frame)


def pixel_in(state: PlannerState, look: Look, frame: Frame) -> Array:
    """Returns the look's pixel in the estimator's picture, which is never mirrored."""
    if not frame.move_id:
        raise Ending(
            Status.FAULT,
            "the posture of servos without feedback is unknown until they have been moved once:"
            " look in a direction first",
        )
    if frame.size != tuple(state.known.belief.size):
        raise Ending(Status.NOT_CALIBRATED, "that frame is not of the calibration's size")
    pixel = _checked_pixel(look, frame.size, "frame")
    if frame.mirrored:
        pixel[0] = frame.size[0] - 1 - pixel[0]
    return pixel


def frame_of(state: PlannerState, look: Look) -> Steps[Frame]:
    """Returns the frame with the look's stamp, and waits briefly if it has not come yet."""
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
    """Returns the gaze that the joints give for the frame's exposure.

    Another camera's frame is timed relative to `first`, a frame of the first camera. Its gaze is
    also turned back by what a target moves between the two, at these `speeds` of the joints.
    """
    belief = state.known.belief.of(frame.camera)
    first = first or frame
    if frame.phase is not Phase.MOVING:
        return belief.expect(frame.trail)
    later_s = _seconds_between(first, frame)
    time_s = state.time_of(first) + state.stamps.offset_s + later_s
    return belief.expect(extend_trail(None, state.shafts_at(time_s) - speeds * later_s))


def triangulated(
    state: PlannerState, target: Target, frame: Frame, speeds: Array | float = 0.0
) -> Target:
    """Returns a target picked in `frame`, with the depth that simultaneous other frames give it."""
    for frames in state.other_cameras[: state.known.belief.camera_count - 1]:
        other = frames.nearest(frame.exposed_s)
        if not (other and other.move_id and other.size == state.known.belief.of(other.camera).size):
            continue
        both_settled = frame.phase is Phase.SETTLED and other.phase is Phase.SETTLED
        at_rest = both_settled and frame.move_id == other.move_id
        if abs(_seconds_between(frame, other)) < (_SAME_REST_S if at_rest else _SAME_MOMENT_S):
            gaze = frames.registered_gaze(other) if at_rest else None
            if gaze is None:
                gaze = expected_gaze(state, other, frame, speeds)
            target = state.planner.triangulate(target, other.view, gaze)
    return target


def _seconds_between(first: Frame, second: Frame) -> float:
    """Returns the time between two frames: by the finer stamps, if the arrivals agree with them."""
    stamped_s = second.stamp_s - first.stamp_s
    arrived_s = second.exposed_s - first.exposed_s
    return stamped_s if first.stamp and abs(stamped_s - arrived_s) < _SAME_MOMENT_S else arrived_s


def _in_tf_frame(state: PlannerState, look: Look) -> Steps[FramedTarget]:
    """Resolves a direction or a point in a TF frame.

    With a stamp, the target stays where it was then. Without one, it moves with its frame.
    """
    tf = state.tf
    frame = look.frame_id.lstrip("/")
    latest = state.frames.latest
    if not look.stamp or frame in (tf.world_frame, *_FIXED_FRAMES):
        poses: PoseHistory | None = tf.world
        if frame != tf.world_frame:
            poses = yield from tf.watch(frame, latest.camera_frame if latest else "")
        if poses and (pose := poses.at(state.now_s)) is not None:
            in_base = np.linalg.solve(pose, look.homogeneous)
            return FramedTarget(_target(look, in_base[:3]), poses, pose, frame)
    in_base = yield from tf.transform(look, state.known.base_frame)
    target = _target(look, in_base)
    return FramedTarget(target, tf.world, tf.world.at(look.stamp_s if look.stamp else state.now_s))


def _target(look: Look, in_base: Array) -> Target:
    if not 0 < np.abs(in_base).max() < np.inf:
        raise Ending(Status.INVALID, "a target at the head's own pivot has no direction")
    if look.kind == TargetKind.POINT:
        return Target.at_point(in_base)
    return Target.along(in_base)


def _camera_pixel(state: PlannerState, look: Look) -> Steps[FramedTarget]:
    """Resolves a pixel of a camera's frame into a target that is fixed in the world."""
    frame = yield from frame_of(state, look)
    pixel = pixel_in(state, look, frame)
    gaze = yield from _gaze_in(state, frame)
    target = Target.at_pixel(state.known.belief, frame.view, gaze, pixel, look.coordinates[2])
    if frame.phase is Phase.SETTLED:
        target = triangulated(state, target, frame)
    sigma_rad = 0.0 if gaze.registered else float(np.linalg.norm(frame.posture_sigma))
    world = state.tf.world
    return FramedTarget(target, world, world.at(frame.exposed_s), pose_sigma_rad=sigma_rad)


def _gaze_in(state: PlannerState, frame: Frame) -> Steps[Gaze]:
    """Returns the frame's registered gaze, or else the one that the joints give for it."""
    frames = state.frames
    if frame.phase is not Phase.SETTLED and not frames.registered_gaze(frame):
        yield from state.wait(lambda: frames.last_located >= frame.number, _LOCATING_S)
    return frames.registered_gaze(frame) or expected_gaze(state, frame)


def _mosaic_pixel(state: PlannerState, look: Look) -> Steps[Array]:
    """Returns the direction of a pixel in the mosaic with the look's stamp, or in the newest."""
    mosaics = state.mosaics

    def find_grid() -> Grid | None:
        newest_stamp = next(reversed(mosaics), 0)
        return mosaics.get(look.stamp or newest_stamp)

    grid = yield from state.wait(find_grid, LATE_S)
    if not grid:
        if mosaics:
            raise Ending(Status.INVALID, "no recent mosaic has that stamp")
        raise Ending(Status.INVALID, "there is no mosaic until something subscribes to it")
    u, v = _checked_pixel(look, (grid.width, grid.height), "mosaic")
    return grid.direction(u, v)


def _checked_pixel(look: Look, size: tuple[int, int], what: str) -> Array:
    """Returns the look's pixel, or raises if it is outside a picture of that size."""
    pixel = np.array(look.coordinates[:2])
    if (pixel < -0.5).any() or (pixel > size).any():
        u, v = pixel
        width, height = size
        message = f"the pixel ({u:g}, {v:g}) is outside the {width}x{height} {what}"
        raise Ending(Status.INVALID, message)
    return pixel
