# A USB camera through usb_cam. Its stamps can be up to a second early, which does no harm here.
#
# Focusing changes the focal length. From Linux 5.16 on, `autofocus: false` names a control that no
# longer exists, so the first line is needed too.
#
#   v4l2-ctl --device /dev/video0 --set-ctrl focus_automatic_continuous=0
#   ros2 run usb_cam usb_cam_node_exe --ros-args --params-file usb_cam.yaml
#   ros2 launch learn_to_look robot.launch.py port:=/dev/ttyUSB0 image_topic:=/image_raw

usb_cam:
  ros__parameters:
    video_device: /dev/video0
    image_width: 640
    image_height: 480
    framerate: 30.0
    pixel_format: yuyv # or mjpeg2rgb, where USB is too slow for raw frames
    autofocus: false
