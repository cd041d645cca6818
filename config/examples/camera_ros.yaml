# A Raspberry Pi camera through camera_ros. It is read as JPEG, so that the other nodes can run on
# another computer; on one computer, leave `compressed` out.
#
#   ros2 run camera_ros camera_node --ros-args --params-file camera_ros.yaml
#   ros2 launch learn_to_look robot.launch.py port:=/dev/ttyUSB0 image_topic:=/camera/image_raw \
#     params_file:=camera_ros.yaml

camera:
  ros__parameters:
    # Name the size: another one may crop the sensor, and needs a calibration of its own.
    width: 640
    height: 480
    format: RGB888

/**/image_subscriber:
  ros__parameters:
    compressed: true
