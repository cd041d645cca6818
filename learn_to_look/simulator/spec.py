"""What a simulated head is made of: all that a learner has to discover or survive."""

from dataclasses import dataclass, replace

from learn_to_look.simulator._types import Limits, Pair, Triple


@dataclass(frozen=True)
class HeadSpec:
    """A camera on two servos. Pairs are in servo order; set-points are nominal radians.

    With positive gains, pan looks left and tilt looks down, as in REP 103.
    """

    # The camera
    size: tuple[int, int] = (640, 480)
    hfov_deg: float = 62.0  # of the pinhole, before distortion
    distortion: Pair = (-0.08, 0.015)  # OpenCV's k1 and k2
    centre_offset_px: Pair = (-3.0, 2.0)
    mirrored: bool = False
    # Its mounting
    mount_rpy_deg: Triple = (1.0, 3.0, -1.0)  # about the bracket's x (forward), y (left), z (up)
    lens_offset_m: Triple = (0.0, 0.0, 0.0)  # from the tilt joint, along the same axes
    skew_deg: float = 0.4  # the tilt axis's departure from square
    # The servos
    limits: Limits = ((-1.4, 1.4), (-0.6, 0.6))
    swapped: bool = False  # the first servo tilts and the second pans
    gain: Pair = (1.0, 1.0)  # angle = gain * (set-point + curvature * set-point ** 2)
    curvature: Pair = (0.0, 0.0)
    tick_deg: float = 360 / 4096  # nominal
    backlash_deg: float = 0.3
    jitter_deg: float = 0.04  # standard deviation of where a move ends
    # The sensor
    noise: float = 2.0  # grey levels
    vignetting: float = 0.2  # the share of light lost in the corners
    auto_exposure: bool = True
    contrast: float = 1.0  # 0 makes the room a blank wall
    # Nuisances
    movers: int = 0  # people who walk about in front of the head
    covered_share: float = 0.0  # of the frames, at random
    overlay: bool = False  # a clock and an arm, fixed in the picture
    # Its place on a robot, as assembled
    pan_origin_m: Triple = (0.0, 0.0, 0.0)  # in the base frame
    pan_rpy_deg: Triple = (0.0, 0.0, 0.0)  # the pan axis's lean, and its zero
    tilt_origin_m: Triple = (0.0, 0.0, 0.0)  # from the pan joint
    tilt_zero_deg: float = 0.0
    # How far the pan joint, the tilt joint and the lens are from where the URDF has them
    assembly_errors_m: tuple[Triple, Triple, Triple] = ((0.0, 0.0, 0.0),) * 3


_SMART = HeadSpec()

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
}
