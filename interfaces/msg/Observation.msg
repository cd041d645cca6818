# One camera frame, shrunk, with the posture at which it was exposed.

std_msgs/Header header           # the camera's own; its stamp is a key, never a time
uint64 frame_number              # grows with every frame, also across restarts
builtin_interfaces/Time exposed  # the arrival less the learned delay
sensor_msgs/Image picture        # bgr8 or mono8
uint32 width                     # of the camera's frame
uint32 height

uint64 move_id      # the last Command before the frame arrived
float64[2] posture  # commanded if settled, else an estimate
float64[2] slack    # one sigma of that estimate; zero if settled
float64[2] change   # of the commanded posture in this move
float64[] trail     # as in Command, ending in this posture

bool settled        # exposed after the head had come to rest
bool arrived        # nothing says that the head is elsewhere than commanded
string doubt        # why not arrived
