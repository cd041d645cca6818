"""The robot launch with a simulated head: ros2 launch learn_to_look simulation.launch.py"""

import shutil
import tempfile
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.conditions import evaluate_condition_expression
from launch.event_handlers import OnShutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

SHARE = Path(get_package_share_directory("learn_to_look"))


def start_simulation(context):
    def given(name):
        return LaunchConfiguration(name).perform(context)

    def is_on(name):
        return evaluate_condition_expression(context, [LaunchConfiguration(name)])

    def node(executable, remappings=(), **parameters):
        files = [Path(given("params_file")).expanduser()] if given("params_file") else []
        return Node(
            package="learn_to_look",
            executable=executable,
            namespace=given("namespace") or None,
            parameters=[*files, {"use_sim_time": is_on("use_sim_time"), **parameters}],
            remappings=list(remappings),
            output="screen",
            on_exit=Shutdown(),
        )

    port, head = "", {"head": given("head")} if given("head") else {}
    actions = [node("simulator", **head)]
    if is_on("dynamixel"):
        folder = tempfile.mkdtemp(prefix="learn_to_look_")
        port = str(Path(folder, "port"))
        tidy = OnShutdown(on_shutdown=lambda *_: shutil.rmtree(folder, ignore_errors=True))
        actions = [
            node("simulator", [("joint_trajectory", "horn_trajectory")], feedback="none", **head),
            node("servo_emulator", port=port),
            RegisterEventHandler(tidy),
        ]
    robot = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(SHARE / "launch" / "robot.launch.py")),
        launch_arguments=[("port", port), ("image_topic", "image_raw")],
    )
    return [robot, *actions]


def generate_launch_description():
    arguments = {
        "head": ("", "Which simulated head, such as smart, hobby, wide or busy."),
        "dynamixel": ("false", "Put the real driver and an emulated servo bus in between."),
        # Its own, so that a simulation neither moves a real head nor replaces its calibration.
        "namespace": ("simulation", "One for each head."),
        "params_file": ("", "As in robot.launch.py, whose other arguments count here too."),
        "use_sim_time": ("false", "Follow /clock."),
    }
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start_simulation)])
