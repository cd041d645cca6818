"""The robot launch with a simulated head: ros2 launch learn_to_look simulation.launch.py"""

import atexit
import shutil
import tempfile
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.conditions import evaluate_condition_expression
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node, SetParameter

from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.simulator import HEADS
from learn_to_look.simulator.chain import Chain

SHARE = Path(get_package_share_directory("learn_to_look"))
# The arguments of robot.launch.py for each robot in MuJoCo, by the argument `head`.
PHYSICAL = {
    "": {"camera_frame": "camera_color_optical_frame", "fixed_frame": "link_head"},
    "arm": {
        "camera_frame": "camera_optical_frame",
        "flange": "tool0",
        "joints": "waist,shoulder,elbow,forearm_roll,wrist_pitch,wrist_roll",
        "fixed_frame": "base_link",
    },
}


def start_simulation(context):
    def given(name):
        return LaunchConfiguration(name).perform(context)

    def is_on(name):
        return evaluate_condition_expression(context, [LaunchConfiguration(name)])

    def node(executable, remappings=(), **parameters):
        files = [Path(given("params_file")).expanduser()] if given("params_file") else []
        clock = {"use_sim_time": True} if is_on("use_sim_time") else {}
        return Node(
            package="learn_to_look",
            executable=executable,
            namespace=given("namespace") or None,
            parameters=[*files, clock | parameters],
            remappings=list(remappings),
            output="screen",
            on_exit=Shutdown(),
        )

    folder = Path(tempfile.mkdtemp(prefix="learn_to_look_"))
    atexit.register(shutil.rmtree, folder)
    head = given("head")
    camera_frames = given("camera_frame")
    robot_arguments = {"fixed_frame": given("fixed_frame")}

    has_physics = is_on("physics") or head == "arm"
    if has_physics:
        if head not in PHYSICAL or is_on("dynamixel"):
            raise ValueError(
                "physics has robots of its own: leave out dynamixel, and any head but arm"
            )
        robot_arguments = dict(PHYSICAL[head])
        if given("fixed_frame"):
            robot_arguments["fixed_frame"] = given("fixed_frame")
        camera_frames = robot_arguments["camera_frame"]

    servos = []
    spec = HEADS.get(head)
    if spec and spec.joints:  # only a URDF can describe it
        chain = Chain(spec)
        camera_frames = camera_frames or ",".join(chain.cameras)
        servos = servo_parameters(chain.joints)

    simulating = {"head": head} if head else {}
    if camera_frames or is_on("rviz"):  # only then, since all robots share one /tf
        simulating["odometry"] = "tf"
    port = ""
    if has_physics:
        nodes = [node("physics_simulator", robot=head or "stretch", tf=is_on("rviz"))]
    elif is_on("dynamixel"):
        port = str(folder / "port")
        follow_horns = [("joint_trajectory", "horn_trajectory")]
        nodes = [
            node("simulator", follow_horns, joint_reports="none", **simulating),
            node("servo_emulator", port=port),
        ]
    else:
        nodes = [node("simulator", **simulating)]

    robot = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(SHARE / "launch" / "robot.launch.py")),
        launch_arguments=[
            ("port", port),
            ("image_topic", image_topics(camera_frames)),
            ("camera_frame", camera_frames),
            *robot_arguments.items(),
            ("calibration_file", given("calibration_file") or str(folder / "calibration.npz")),
        ],
    )
    return [*servos, robot, *nodes]


def servo_parameters(joints):
    """Returns the actions that give every node the joints, and servo IDs from 1 up."""
    ids = list(range(1, len(joints) + 1))
    # As text, since SetParameter would put a list on the command line as a tuple.
    return [SetParameter("joints", str(list(joints))), SetParameter("ids", str(ids))]


def image_topics(camera_frames):
    """Returns the simulator's image topic for each of the frames. Both lists have commas."""
    camera_count = len(camera_frames.split(","))
    return ",".join(camera_topic(camera, "image_raw") for camera in range(camera_count))


def generate_launch_description():
    arguments = {
        "head": ("", "Which robot, such as smart, hobby, service, stereo, humanoid or arm."),
        "dynamixel": ("false", "Put the real driver and an emulated servo bus in between."),
        "physics": ("false", "Simulate Hello Robot's Stretch in MuJoCo, which must be installed."),
        # Its own, so that a simulation never moves a real head on the same network.
        "namespace": ("simulation", "One for each head."),
        "calibration_file": ("", "Empty: start from nothing, and keep nothing."),
        "camera_frame": ("", "camera_optical_frame uses the simulated robot's URDF."),
        "rviz": ("false", "Start RViz."),
        "fixed_frame": ("", "RViz's."),
        "params_file": ("", "As in robot.launch.py, whose other arguments count here too."),
        "use_sim_time": ("false", "Follow /clock."),
    }
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start_simulation)])
