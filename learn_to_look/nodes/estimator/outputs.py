"""What the estimator publishes, but for what takes long to work out."""

import numpy as np
from geometry_msgs.msg import PoseStamped
from learn_to_look_interfaces import msg
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from learn_to_look.estimation.results import Camera, Fixation, Transform
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.messages import arrow_message, floats, pack, pose_message


class Outputs:
    def __init__(self, node: Node, base_frame: str) -> None:
        self._clock, self._base_frame = node.get_clock(), base_frame
        self._alpha = node.create_publisher(msg.Alpha, "alpha", qos.LATCHED)
        self._coverage = node.create_publisher(msg.Coverage, "coverage", qos.LATCHED)
        self._gaze = node.create_publisher(msg.Gaze, "gaze", qos.EVENTS)
        self._arrow = node.create_publisher(PoseStamped, "present_gaze", qos.NEWEST)
        self._quality = node.create_publisher(msg.FrameQuality, "frame_quality", qos.EVENTS)
        self._transform = node.create_publisher(msg.Transform, "transform", qos.EVENTS)
        self._free_energy = node.create_publisher(msg.FreeEnergy, "free_energy", qos.EVENTS)
        self._camera_info = node.create_publisher(CameraInfo, "calibrated/camera_info", qos.LATCHED)
        self._lens: CameraInfo | None = None

    def model(
        self, learner: Learner, move_id: int, learning: bool, obstacle: str, has_limits: bool
    ) -> None:
        """After anything that changes what the planner should believe."""
        header = Header(stamp=self._clock.now().to_msg(), frame_id=self._base_frame)
        belief, limits = learner.belief, np.reshape(learner.limits if has_limits else [], (-1, 2))
        alpha = msg.Alpha(
            header=header,
            move_id=move_id,
            model=learner.model,
            names=list(belief.names),
            mean=floats(belief.mean),
            covariance=floats(belief.covariance),
            calibrated=bool(learner.calibrated),
            verified=bool(learner.verified),
            learning=learning,
            status=learner.status,
            obstacle=obstacle,
            lower_limits_rad=floats(limits[:, 0]),
            upper_limits_rad=floats(limits[:, 1]),
            archive=pack(belief.fields()),
        )
        self._alpha.publish(alpha)
        archive = pack(learner.coverage.fields())
        self._coverage.publish(msg.Coverage(header=header, move_id=move_id, archive=archive))
        camera = learner.camera if learner.calibrated and not obstacle else None
        self._lens = _camera_info(camera) if camera else None

    def camera_info(self, observation: msg.Observation) -> None:
        """Under each frame's own header, so that subscribers can pair the two."""
        lens = self._lens
        if lens and (lens.width, lens.height) == (observation.width, observation.height):
            lens.header = observation.header
            self._camera_info.publish(lens)

    def gaze(self, learner: Learner, observation: msg.Observation, seen: Fixation | None) -> None:
        """Also of a frame that could not be looked at: the planner takes silence for death."""
        message = msg.Gaze(
            header=Header(stamp=observation.header.stamp, frame_id=self._base_frame),
            frame_number=observation.frame_number,
            move_id=observation.move_id,
            exposed=observation.exposed,
            settled=observation.phase == observation.SETTLED,
            trail=observation.trail,
        )
        if seen:
            message.pose, message.covariance = floats(seen.gaze.pose), floats(seen.gaze.covariance)
            message.registered = bool(seen.gaze.registered)
            lost = observation.phase == observation.ASTRAY and not message.registered
            message.calibrated = bool(learner.calibrated) and not lost
        if seen and message.calibrated:
            R_base_optical = learner.belief.optical_pose(seen.gaze)[:3, :3]
            message.optical_pose = pose_message(R_base_optical)
            header = Header(stamp=observation.exposed, frame_id=self._base_frame)
            self._arrow.publish(PoseStamped(header=header, pose=arrow_message(R_base_optical)))
        self._gaze.publish(message)

    def quality(self, observation: msg.Observation, seen: Fixation) -> None:
        message = msg.FrameQuality(
            header=observation.header,
            trusted=seen.trusted,
            quality=seen.quality.name.lower(),
            reason=seen.reason,
        )
        self._quality.publish(message)

    def fixation(self, observation: msg.Observation, fixation: Fixation) -> None:
        of_frame = {
            name: getattr(observation, name) for name in ("header", "frame_number", "move_id")
        }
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
        distortion_model="plumb_bob",
        d=[*floats(camera.distortion), 0.0, 0.0, 0.0][:5],
        k=floats(camera.matrix),
        r=floats(np.eye(3)),
        p=floats(np.column_stack([camera.matrix, np.zeros(3)])),
    )
