"""Robots in MuJoCo: dynamics and rendering that this package did not write.

It needs the extra `physics`, and an OpenGL that works without a screen.
"""

import os

os.environ.setdefault("MUJOCO_GL", "osmesa")  # MuJoCo reads it when it is first imported
