"""Installs the library and its command with pip, and the nodes as well in a ROS 2 workspace."""

import os
from glob import glob
from xml.etree import ElementTree

from setuptools import find_packages, setup

PACKAGE = "learn_to_look"
NODES = [
    "all_in_one",
    "dynamixel_driver",
    "estimator",
    "image_subscriber",
    "physics_simulator",
    "point_head",
    "saccade_planner",
    "servo_emulator",
    "simulator",
    "tf_adapter",
]

scripts = [f"learn-to-look = {PACKAGE}.cli:main"]
commands = []
if "AMENT_PREFIX_PATH" in os.environ:  # without ROS they could not run, and would clutter PATH
    scripts += [f"{node} = {PACKAGE}.nodes.{node}:main" for node in NODES]
    scripts += [f"demo = {PACKAGE}.testing.demo:main"]
    commands = [("bin", ["bin/learn-to-look"])]

setup(
    name=PACKAGE,
    version=ElementTree.parse("package.xml").findtext("version"),
    description="A robot head that learns to aim its cameras from its own pictures.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={
        "": ["py.typed", "*.jpg", "*.md", "*.txt", "*.html", "*.css", "*.urdf", "scenes/*"]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.py")),
        (f"share/{PACKAGE}/config", glob("config/*.*")),
        (f"share/{PACKAGE}/config/examples", glob("config/examples/*.*")),
        (f"share/{PACKAGE}/config/robots", glob("config/robots/*.*")),
        *commands,
    ],
    install_requires=[
        "dynamixel-sdk>=3.8",
        "matplotlib>=3.5",
        "numpy>=1.21",
        "opencv-python-headless>=4.5",
        "pillow>=9",
        "pyyaml>=5.4",
        "rosbags>=0.11,<0.12",  # storage/cut_bags.py uses its internals
        "scipy>=1.8",
        "tqdm>=4.57",
    ],
    extras_require={"physics": ["mujoco>=4.2", "hello-robot-stretch-urdf"], "test": ["pytest"]},
    entry_points={"console_scripts": scripts},
)
