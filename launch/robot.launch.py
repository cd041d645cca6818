"""A head on a robot: ros2 launch learn_to_look robot.launch.py port:=/dev/ttyUSB0"""

from pathlib import Path, PurePosixPath

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch.conditions import evaluate_condition_expression
from launch.substitutions import EnvironmentVariable, LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("learn_to_look"), "config")

ARGUMENTS = {
    "port": ("", "The serial port of Dynamixel servos. Empty: another node drives the head."),
    "camera": ("/dev/video0", "The USB camera to start, unless image_topic is given."),
    "image_topic": ("", "The frames of a camera driver that is started elsewhere."),
    "trajectory_topic": ("joint_trajectory", "Of a joint trajectory controller."),
    "commands_topic": ("commands", "Of a forward position controller."),
    "joint_states_topic": ("joint_states", "Where the joints report; joint_faults is beside it."),
    "params_file": ("", "Parameters to lay over config/head.yaml."),
    "calibration_file": ("", "Empty: one for each namespace, in the ROS home folder."),
    "namespace": ("", "One for each head."),
    "calibrate": ("false", "Calibrate at once. The head will move."),
    "tf": ("true", "Publish the calibrated frame, and take targets in other frames."),
    "point_head": ("true", "Serve control_msgs/action/PointHead."),
    "rviz": ("false", "Start RViz."),
    "use_sim_time": ("false", "Follow /clock."),
}


def start_nodes(context):
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}

    def is_on(name):
        return evaluate_condition_expression(context, [LaunchConfiguration(name)])

    def text(name):
        return ParameterValue(LaunchConfiguration(name), value_type=str)

    files = [CONFIG / "head.yaml"]
    if given["params_file"]:
        files.append(Path(given["params_file"]).expanduser())
        if not files[-1].is_file():  # launch_ros would warn, and go on without the user's limits
            raise FileNotFoundError(f"params_file: there is no file {files[-1]}")
    remappings = [
        ("image_raw", given["image_topic"] or "image_raw"),
        ("joint_trajectory", given["trajectory_topic"]),
        ("commands", given["commands_topic"]),
        ("joint_states", given["joint_states_topic"]),
        ("joint_faults", str(PurePosixPath(given["joint_states_topic"]).parent / "joint_faults")),
    ]

    clock = {"use_sim_time": True} if is_on("use_sim_time") else {}  # or the file has its say

    def node(executable, package="learn_to_look", arguments=(), **parameters):
        return Node(
            package=package,
            executable=executable,
            namespace=given["namespace"] or None,
            arguments=list(arguments),
            parameters=[*files, clock | parameters],
            remappings=remappings,
            output="screen",
            additional_env={"OPENBLAS_NUM_THREADS": "1"},  # small matrices; more threads only spin
            sigterm_timeout="20",  # for the estimator to save
            on_exit=end_if_refused,
        )

    asked = {"calibrate_at_start": True} if is_on("calibrate") else {}
    kept = {"calibration_file": text("calibration_file")} if given["calibration_file"] else {}
    nodes = [node("image_subscriber"), node("estimator", **kept), node("saccade_planner", **asked)]
    if given["port"]:
        nodes.append(node("dynamixel_driver", port=text("port")))
    if not given["image_topic"]:
        nodes.append(node("v4l2_camera_node", "v4l2_camera", video_device=text("camera")))
    if is_on("tf"):
        nodes.append(node("tf_adapter"))
    if is_on("point_head"):
        nodes.append(node("point_head"))
    if is_on("rviz"):
        nodes.append(node("rviz2", "rviz2", ["--display-config", str(CONFIG / "head.rviz")]))
    return nodes


def end_if_refused(event, _):
    """A node exits with 2 when it has named a bad parameter or file. That ends the launch."""
    if event.returncode == 2:
        return Shutdown(reason=f"{event.process_name} could not start")
    return None


def generate_launch_description():
    profile = "FASTRTPS_DEFAULT_PROFILES_FILE"
    users_or_ours = EnvironmentVariable(profile, default_value=str(CONFIG / "fastdds.xml"))
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription(
        [
            *arguments,
            SetEnvironmentVariable(profile, users_or_ours),
            OpaqueFunction(function=start_nodes),
        ]
    )
