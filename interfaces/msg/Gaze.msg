# Where the camera looked in one frame.

std_msgs/Header header           # the frame's stamp, and the base frame
uint64 frame_number              # of the HeadFrame
uint64 move_id
builtin_interfaces/Time exposed  # on this system's clock, whatever the camera's stamps say

geometry_msgs/Pose optical_pose  # of the optical frame in the base frame
bool calibrated                  # whether optical_pose can be relied on
bool registered                  # found in the mosaic, and not only predicted from the posture
bool settled

float64[3] pose                  # in the model's own coordinates
float64[9] covariance            # of pose, row by row
float64[] trail                  # as in HeadCommand
