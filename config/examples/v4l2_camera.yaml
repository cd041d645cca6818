# A USB camera through v4l2_camera, which the launch file starts unless image_topic is given.
#
#   ros2 launch learn_to_look robot.launch.py port:=/dev/ttyUSB0 camera:=/dev/video0 \
#     params_file:=v4l2_camera.yaml

/**/v4l2_camera:
  ros__parameters:
    image_size: [640, 480]
    pixel_format: YUYV
    output_encoding: yuv422_yuy2 # as the camera sends it, so that the driver converts nothing
    # head.yaml turns autofocus off. If the picture is then soft, choose the focus here.
    # focus_absolute: 0
