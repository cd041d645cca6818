"""What the estimator publishes, but for what takes long to work out."""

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
    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._mask = node.create_publisher(Image, "mask", qos.LATCHED)
        self._alpha = node.create_publisher(msg.Alpha, "alpha", qos.LATCHED)
        self._coverage = node.create_publisher(msg.Coverage, "coverage", qos.LATCHED)

    def mask(self, mask: Array) -> None:
        self._mask.publish(image_message(np.ascontiguousarray(mask), Header()))

    def model(
        self, state: LearnerState, move_id: int, learning: bool, obstacle: str, has_limits: bool
    ) -> None:
        """After anything that changes what the planner should believe."""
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
    """What is said of one camera's frames."""

    def __init__(self, node: Node, camera: int) -> None:
        def publisher(kind: Any, topic: str, quality: QoSProfile = qos.EVENTS) -> Any:
            return node.create_publisher(kind, camera_topic(camera, topic), quality)

        self._camera = camera
        self._gaze = publisher(msg.Gaze, "gaze")
        self._arrow = publisher(PoseStamped, "present_gaze", qos.NEWEST)
        self._quality = publisher(msg.FrameQuality, "frame_quality")
        self._transform = publisher(msg.Transform, "transform")
        self._free_energy = publisher(msg.FreeEnergy, "free_energy")
        self._camera_info = publisher(CameraInfo, "calibrated/camera_info", qos.LATCHED)
        self._lens: CameraInfo | None = None
        self._last: tuple[Belief, Gaze, tuple[Pose, Pose]] | None = None

    def set_lens(self, camera: Camera | None) -> None:
        self._lens = _camera_info(camera) if camera else None

    @property
    def wants_every_frame(self) -> bool:
        return bool(self._lens and self._camera_info.get_subscription_count())

    @property
    def has_readers(self) -> bool:
        """Whether anyone but the planner reads the gaze."""
        return bool(self._gaze.get_subscription_count() > 1 or self._arrow.get_subscription_count())

    def camera_info(self, frame: msg.HeadFrame) -> None:
        """Under each frame's own header, so that subscribers can pair the two."""
        lens = self._lens
        if lens and (lens.width, lens.height) == (frame.width, frame.height):
            lens.header = frame.header
            self._camera_info.publish(lens)

    def gaze(self, state: LearnerState, frame: msg.HeadFrame, gaze: Gaze | None) -> None:
        """Also of a frame that could not be looked at: the planner takes silence for death."""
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
            lost = frame.phase == frame.ASTRAY and not message.registered
            message.calibrated = state.calibrated and not lost
        if gaze and message.calibrated:
            message.optical_pose, arrow = self._poses(state.belief, gaze)
            header = Header(stamp=frame.exposed, frame_id=state.base_frame)
            self._arrow.publish(PoseStamped(header=header, pose=arrow))
        self._gaze.publish(message)

    def _poses(self, belief: Belief, gaze: Gaze) -> tuple[Pose, Pose]:
        """Of the optical frame and of its arrow. At rest they are asked for again and again."""
        if not (self._last and self._last[0] is belief and self._last[1] is gaze):
            T_base_optical = belief.of(self._camera).optical_pose(gaze)
            self._last = belief, gaze, (pose_message(T_base_optical), arrow_message(T_base_optical))
        return self._last[2]

    def quality(self, frame: msg.HeadFrame, seen: Fixation) -> None:
        message = msg.FrameQuality(
            header=frame.header,
            trusted=seen.trusted,
            quality=seen.quality.name.lower(),
            reason=seen.reason,
        )
        self._quality.publish(message)

    def fixation(self, frame: msg.HeadFrame, fixation: Fixation) -> None:
        of_frame = {name: getattr(frame, name) for name in ("header", "frame_number", "move_id")}
        transform = msg.Transform(
            intended=_tau(fixation.intended),
            inferred=_tau(fixation.inferred),
            covariance=floats(fixation.covariance),
            **of_frame,
        )
        self._transform.publish(transform)
        free_energy = msg.FreeEnergy(
            reconstruction=float(fixation.reconstruction),
            divergence=float(fixation.divergence),
            surprise=float(fixation.surprise),
            learned=bool(fixation.learned),
            **of_frame,
        )
        self._free_energy.publish(free_energy)


def _tau(tau: Transform) -> msg.Tau:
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
