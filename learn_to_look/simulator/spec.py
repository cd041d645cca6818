"""What a simulated head is made of: all that a learner has to discover or survive."""

from dataclasses import dataclass, replace

from learn_to_look.simulator._types import Limits, Pair, Triple

_ROLL = (1.0, 0.0, 0.0)
_PITCH = (0.0, 1.0, 0.0)
_YAW = (0.0, 0.0, 1.0)


@dataclass(frozen=True)
class JointSpec:
    """A revolute joint and its servo, for `HeadSpec.joints`, as the URDF has it.

    With all joints at zero, every joint's frame has x forward, y left and z up.
    """

    name: str
    parent: str  # the joint that carries it, or empty for the base
    axis: Triple  # a unit vector
    origin_m: Triple = (0.0, 0.0, 0.0)  # from its parent, or else from the spec's `pan_origin_m`


@dataclass(frozen=True)
class CameraSpec:
    """A camera that looks forward from a joint, for `HeadSpec.cameras`.

    Its optical frame is NAME_optical_frame. Its lens is the `HeadSpec`'s, with two changes added.
    """

    name: str
    parent: str  # the joint that carries it
    origin_m: Triple  # from that joint
    hfov_change_deg: float = 0.0  # added to `hfov_deg`, since no two lenses are alike
    centre_change_px: Pair = (0.0, 0.0)  # added to `centre_offset_px`


@dataclass(frozen=True)
class HeadSpec:
    """The true properties of a simulated head. Vary one of `HEADS` with `dataclasses.replace`.

    It is a camera on a pan and a tilt servo, unless `joints` and `cameras` give another build.
    `limits`, `gain` and `curvature` have one entry for each servo, in servo order. Set-points are
    nominal radians. With positive gains, pan looks left and tilt looks down, as in REP 103.
    """

    # The camera
    size: tuple[int, int] = (640, 480)  # width and height, in pixels
    hfov_deg: float = 62.0  # of the pinhole, before distortion
    distortion: Pair = (-0.08, 0.015)  # OpenCV's k1 and k2
    centre_offset_px: Pair = (-3.0, 2.0)  # of the principal point from the picture's middle
    mirrored: bool = False  # left and right are flipped
    # Its mounting. Of several cameras, `mount_rpy_deg` is the first one's
    mount_rpy_deg: Triple = (1.0, 3.0, -1.0)  # about the bracket's x (forward), y (left), z (up)
    lens_offset_m: Triple = (0.0, 0.0, 0.0)  # from the tilt joint, along the same axes
    skew_deg: float = 0.4  # the tilt axis's departure from square
    # The servos
    limits: Limits = ((-1.4, 1.4), (-0.6, 0.6))  # `Head` reports them, but does not enforce them
    swapped: bool = False  # the first servo tilts and the second pans
    gain: tuple[float, ...] = (1.0, 1.0)  # angle = gain * (set-point + curvature * set-point ** 2)
    curvature: tuple[float, ...] = (0.0, 0.0)
    tick_deg: float = 360 / 4096  # the set-points' resolution; 0 makes them continuous
    backlash_deg: float = 0.3  # the whole width of the gears' dead zone
    jitter_deg: float = 0.04  # standard deviation of where a move ends
    # The sensor
    noise: float = 2.0  # one sigma, in grey levels
    vignetting: float = 0.2  # the share of light lost in the corners
    auto_exposure: bool = True
    contrast: float = 1.0  # 0 makes the room a blank wall
    # Nuisances
    movers: int = 0  # people who walk about in front of the head
    covered_share: float = 0.0  # the share of frames that are dark, at random
    overlay: bool = False  # a clock and an arm, fixed in the picture
    # Its place on a robot, as assembled
    pan_origin_m: Triple = (0.0, 0.0, 0.0)  # in the base frame
    pan_rpy_deg: Triple = (0.0, 0.0, 0.0)  # the pan axis's lean, and its zero
    tilt_origin_m: Triple = (0.0, 0.0, 0.0)  # from the pan joint
    tilt_zero_deg: float = 0.0  # the tilt at a set-point of zero
    # How far the pan joint, the tilt joint and the lens are from where the URDF has them
    assembly_errors_m: tuple[Triple, Triple, Triple] = ((0.0, 0.0, 0.0),) * 3
    # Any other build. Each joint comes after its parent
    joints: tuple[JointSpec, ...] = ()
    cameras: tuple[CameraSpec, ...] = ()
    assembly_seed: int = 0  # chooses the small errors with which those parts are put on
    # Unusual lenses, light and drivers
    fisheye: bool = False  # equidistant: `hfov_deg` is then the whole view
    pixel_aspect: float = 1.0  # a pixel's width over its height
    flicker: float = 0.0  # the share by which lamps, seen through a rolling shutter, band a frame
    projector: bool = False  # a depth camera's dots, fixed in the picture
    stale_frames: int = 0  # the driver hands over the frame of so many captures ago
    # Unusual gears
    mixing: tuple[tuple[float, ...], ...] = ()  # each joint's share of each servo
    gravity_backlash_deg: float = 0.0  # of the last joint, which rests on the side that it leans to
    balance_rad: float = 0.0  # where it tips over
    lost_steps: float = 0.0  # the share that the first servo loses of each move upwards

    def of_camera(self, camera: int) -> "HeadSpec":
        """Returns this spec with the lens of `cameras[camera]`, or unchanged if it lists none."""
        if not self.cameras:
            return self
        own = self.cameras[camera]
        u, v = self.centre_offset_px
        du, dv = own.centre_change_px
        return replace(
            self, hfov_deg=self.hfov_deg + own.hfov_change_deg, centre_offset_px=(u + du, v + dv)
        )


_SMART = HeadSpec()


def _robot_head(joints: dict[JointSpec, Pair], *cameras: CameraSpec) -> HeadSpec:
    """Returns a head on a robot, with good servos. `joints` maps each joint to its limits."""
    return replace(
        _SMART,
        joints=tuple(joints),
        cameras=cameras,
        limits=tuple(joints.values()),
        gain=tuple(1 + 0.002 * (-1) ** servo for servo in range(len(joints))),
        curvature=(0.0,) * len(joints),
        mount_rpy_deg=(0.9, -0.8, 0.7),
        pan_origin_m=(0.05, 0.0, 1.3),
    )


def _right_camera(parent: str, origin_m: Triple) -> CameraSpec:
    """Returns the second camera of a pair, whose lens differs a little from the first one's."""
    return CameraSpec("right", parent, origin_m, hfov_change_deg=0.8, centre_change_px=(5.0, -4.5))


_NECK = {
    JointSpec("neck_yaw", "", _YAW): (-1.1, 1.1),
    JointSpec("neck_pitch", "neck_yaw", _PITCH, (0.015, 0.0, 0.06)): (-0.4, 0.55),
}

# Ready-made heads, by name. "smart" has the defaults, and the others differ from it as shown.
HEADS = {
    "smart": _SMART,
    "small": replace(
        _SMART,
        size=(320, 240),
        hfov_deg=52.0,
        limits=((-0.8, 0.8), (-0.45, 0.45)),
        auto_exposure=False,
    ),
    "hobby": replace(
        _SMART,
        hfov_deg=56.0,
        mount_rpy_deg=(177.0, -2.0, 2.0),
        limits=((-0.75, 0.75), (-1.5, 1.5)),
        swapped=True,
        gain=(0.8, -0.75),
        curvature=(0.03, -0.02),
        tick_deg=300 / 1023,
        backlash_deg=1.2,
        jitter_deg=0.1,
    ),
    "wide": replace(
        _SMART,
        hfov_deg=92.0,
        distortion=(-0.22, 0.06),
        mount_rpy_deg=(17.0, 0.0, 2.0),
        skew_deg=1.5,
        limits=((-2.5, 2.5), (-0.8, 0.8)),
        gain=(1.0, -1.0),
    ),
    "narrow": replace(
        _SMART, hfov_deg=22.0, distortion=(0.03, 0.0), limits=((-0.9, 0.9), (-0.2, 0.5))
    ),
    "dim": replace(_SMART, contrast=0.3, noise=5.0),
    "busy": replace(_SMART, movers=3, covered_share=0.1),
    "fisheye": replace(_SMART, fisheye=True, hfov_deg=150.0, distortion=(-0.02, 0.0)),
    "offset": replace(_SMART, lens_offset_m=(0.03, 0.0, 0.04)),
    # A service robot: the lens is 19 cm from the pan joint, and the axes pass 2 cm apart.
    "service": replace(
        _SMART,
        mount_rpy_deg=(0.9, -1.6, 1.2),
        lens_offset_m=(0.0985, 0.022, 0.0715),
        limits=((-1.3, 1.3), (-0.5, 0.8)),
        gain=(1.002, 0.997),
        pan_origin_m=(0.1515, -0.002, 1.301),
        pan_rpy_deg=(0.3, -0.4, 1.4),
        tilt_origin_m=(0.021, 0.0015, 0.088),
        tilt_zero_deg=-1.1,
        assembly_errors_m=(
            (0.0015, -0.002, 0.001),
            (0.001, 0.0015, -0.002),
            (-0.0015, 0.002, 0.0015),
        ),
    ),
    "turret": _robot_head(
        {JointSpec("pan", "", _YAW): (-1.3, 1.3)}, CameraSpec("camera", "pan", (0.05, 0.0, 0.06))
    ),
    "neck": _robot_head(
        {**_NECK, JointSpec("neck_roll", "neck_pitch", _ROLL, (0.0, 0.0, 0.03)): (-0.4, 0.4)},
        CameraSpec("camera", "neck_roll", (0.08, 0.0, 0.07)),
    ),
    "stereo": _robot_head(
        _NECK,
        CameraSpec("left", "neck_pitch", (0.07, 0.05, 0.08)),
        _right_camera("neck_pitch", (0.07, -0.05, 0.08)),
    ),
    "humanoid": _robot_head(
        {
            **_NECK,
            JointSpec("left_pan", "neck_pitch", _YAW, (0.06, 0.036, 0.1)): (-0.55, 0.55),
            JointSpec("left_tilt", "left_pan", _PITCH): (-0.35, 0.35),
            JointSpec("right_pan", "neck_pitch", _YAW, (0.06, -0.036, 0.1)): (-0.55, 0.55),
            JointSpec("right_tilt", "right_pan", _PITCH): (-0.35, 0.35),
        },
        CameraSpec("left", "left_tilt", (0.02, 0.0, 0.0)),
        _right_camera("right_tilt", (0.02, 0.0, 0.0)),
    ),
}
