"""The estimator's publishers, except those of `slow_outputs`."""

from __future__ import annotations

from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped
from learn_to_look_interfaces import msg
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Fixation, Gaze, Transform
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.messages import (
    arrow_message,
    floats,
    image_message,
    pack,
    pose_message,
)
from learn_to_look.nodes.estimator.state import LearnerState


class Outputs:
    """The publishers of what concerns the whole head."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._mask = node.create_publisher(Image, "mask", qos.LATCHED)
        self._alpha = node.create_publisher(msg.Alpha, "alpha", qos.LATCHED)
        self._coverage = node.create_publisher(msg.Coverage, "coverage", qos.LATCHED)

    def publish_mask(self, mask: Array) -> None:
        self._mask.publish(image_message(np.ascontiguousarray(mask), Header()))

    def publish_model(
        self, state: LearnerState, move_id: int, learning: bool, obstacle: str, has_limits: bool
    ) -> None:
        """Publishes the belief and the coverage, which the planner works from."""
        header = Header(stamp=self._clock.now().to_msg(), frame_id=state.base_frame)
        belief = state.belief
        limits = np.reshape(state.limits if has_limits else [], (-1, 2))
        alpha = msg.Alpha(
            header=header,
            move_id=move_id,
            model=state.model,
            names=list(belief.names),
            mean=floats(belief.mean),
            covariance=floats(belief.covariance),
            calibrated=state.calibrated,
            verified=state.verified,
            learning=learning,
            status=state.status,
            obstacle=obstacle,
            mistake=state.mistake,
            export_refusal=state.export_refusal,
            lower_limits_rad=floats(limits[:, 0]),
            upper_limits_rad=floats(limits[:, 1]),
            fault=state.fault,
            unconfirmed=state.unconfirmed,
            archive=pack(belief.fields()),
        )
        self._alpha.publish(alpha)
        archive = pack(state.coverage.fields())
        self._coverage.publish(msg.Coverage(header=header, move_id=move_id, archive=archive))


class CameraOutputs:
    """The publishers of what concerns one camera's frames."""

    def __init__(self, node: Node, camera: int) -> None:
        def publisher(message_type: Any, topic: str, profile: QoSProfile = qos.EVENTS) -> Any:
            return node.create_publisher(message_type, camera_topic(camera, topic), profile)

        self._camera = camera
        self._gaze = publisher(msg.Gaze, "gaze")
        self._arrow = publisher(PoseStamped, "present_gaze", qos.NEWEST)
        self._quality = publisher(msg.FrameQuality, "frame_quality")
        self._transform = publisher(msg.Transform, "transform")
        self._free_energy = publisher(msg.FreeEnergy, "free_energy")
        self._camera_info = publisher(CameraInfo, "calibrated/camera_info", qos.LATCHED)
        self._lens: CameraInfo | None = None
        self._cached_poses: tuple[Belief, Gaze, tuple[Pose, Pose]] | None = None

    def set_lens(self, camera: Camera | None) -> None:
        """Sets the calibrated lens to publish with each frame. With None, none is published."""
        self._lens = _camera_info(camera) if camera else None

    @property
    def wants_every_frame(self) -> bool:
        """Whether anyone reads the calibrated CameraInfo, which must accompany every frame."""
        return bool(self._lens and self._camera_info.get_subscription_count())

    @property
    def has_readers(self) -> bool:
        """Whether anyone but the planner reads the gaze."""
        return bool(self._gaze.get_subscription_count() > 1 or self._arrow.get_subscription_count())

    def publish_camera_info(self, frame: msg.HeadFrame) -> None:
        """Publishes the lens under the frame's own header, so that subscribers can pair the two."""
        lens = self._lens
        if lens and (lens.width, lens.height) == (frame.width, frame.height):
            lens.header = frame.header
            self._camera_info.publish(lens)

    def publish_gaze(self, state: LearnerState, frame: msg.HeadFrame, gaze: Gaze | None) -> None:
        """Publishes a frame's gaze, or a message without one if the frame was not located.

        The planner takes silence to mean that the estimator has died.
        """
        message = msg.Gaze(
            header=Header(stamp=frame.header.stamp, frame_id=state.base_frame),
            frame_number=frame.frame_number,
            move_id=frame.move_id,
            exposed=frame.exposed,
            settled=frame.phase == frame.SETTLED,
            trail=frame.trail,
        )
        if gaze:
            message.pose = floats(gaze.pose)
            message.covariance = floats(gaze.covariance)
            message.registered = bool(gaze.registered)
            is_lost = frame.phase == frame.ASTRAY and not message.registered
            message.calibrated = state.calibrated and not is_lost
        if gaze and message.calibrated:
            message.optical_pose, arrow = self._poses(state.belief, gaze)
            header = Header(stamp=frame.exposed, frame_id=state.base_frame)
            self._arrow.publish(PoseStamped(header=header, pose=arrow))
        self._gaze.publish(message)

    def _poses(self, belief: Belief, gaze: Gaze) -> tuple[Pose, Pose]:
        """Returns the poses of the optical frame and of its arrow for RViz.

        The last are cached, since at rest the same gaze is published again and again.
        """
        if self._cached_poses:
            cached_belief, cached_gaze, poses = self._cached_poses
            if cached_belief is belief and cached_gaze is gaze:
                return poses
        T_base_optical = belief.of(self._camera).optical_pose(gaze)
        poses = (pose_message(T_base_optical), arrow_message(T_base_optical))
        self._cached_poses = (belief, gaze, poses)
        return poses

    def publish_quality(self, frame: msg.HeadFrame, seen: Fixation) -> None:
        message = msg.FrameQuality(
            header=frame.header,
            trusted=seen.trusted,
            quality=seen.quality.name.lower(),
            reason=seen.reason,
        )
        self._quality.publish(message)

    def publish_fixation(self, frame: msg.HeadFrame, fixation: Fixation) -> None:
        """Publishes the picture's motion in a move, and the terms of the free energy."""
        transform = msg.Transform(
            header=frame.header,
            frame_number=frame.frame_number,
            move_id=frame.move_id,
            intended=_tau_message(fixation.intended),
            inferred=_tau_message(fixation.inferred),
            covariance=floats(fixation.covariance),
        )
        self._transform.publish(transform)
        free_energy = msg.FreeEnergy(
            header=frame.header,
            frame_number=frame.frame_number,
            move_id=frame.move_id,
            reconstruction=float(fixation.reconstruction),
            divergence=float(fixation.divergence),
            surprise=float(fixation.surprise),
            learned=bool(fixation.learned),
        )
        self._free_energy.publish(free_energy)


def _tau_message(tau: Transform) -> msg.Tau:
    return msg.Tau(
        rotation=floats(tau.rotation),
        shift_px=floats(tau.shift_px),
        motion_match=float(tau.motion_match),
        image_match=float(tau.image_match),
        uncertainty_penalty=float(tau.uncertainty_penalty),
        g=float(tau.g),
    )


def _camera_info(camera: Camera) -> CameraInfo:
    return CameraInfo(
        width=int(camera.size[0]),
        height=int(camera.size[1]),
        distortion_model=camera.model,
        d=floats(camera.distortion),
        k=floats(camera.matrix),
        r=floats(camera.rectification),
        p=floats(camera.projection),
    )
