# The colour camera of a RealSense.
#
#   ros2 run realsense2_camera realsense2_camera_node --ros-args --params-file realsense.yaml
#   ros2 launch learn_to_look robot.launch.py port:=/dev/ttyUSB0 \
#     image_topic:=/camera/camera/color/image_raw

/camera/camera:
  ros__parameters:
    enable_color: true
    rgb_camera.color_profile: "640,480,30"
