# The launch files read this, then the file given as params_file. Copy it and change what differs.
# docs/interfaces.md lists every parameter with its default; examples/ has other heads and cameras.
# Write every number of a list with a decimal point: ROS refuses [0, 0.5].

/**: # every node, so that the driver enforces the planner's limits too
  ros__parameters:
    # Left out, they are pan and tilt; or, with camera_frame, those of the URDF.
    # joints: [pan, tilt]
    # ids: [1, 2]
    # Without them, the head keeps to a window around its first starting pose.
    # lower_limits_rad: [-1.2, -0.5]
    # upper_limits_rad: [1.2, 0.5]
    max_speed_rad_s: 2.0

# Focusing changes the focal length, and this driver sets every control when it starts.
# A camera without a focus motor has neither control, and ignores both.
/**/v4l2_camera:
  ros__parameters:
    focus_automatic_continuous: false
    focus_auto: false # its name before Linux 5.16
