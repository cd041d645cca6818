# One frame of one camera, shrunk, with the posture at which it was exposed.

uint8 MOVING=0    # the head had not come to rest yet
uint8 SETTLED=1   # at rest where it was sent; only these frames are learned from
uint8 RESTLESS=2  # the move is over, but the picture does not hold still
uint8 ASTRAY=3    # the head is not where it was sent

std_msgs/Header header           # the camera's own; its stamp is a key, never a time
uint64 frame_number              # grows with every frame, also across restarts
builtin_interfaces/Time exposed  # the arrival less the learned delay
sensor_msgs/Image picture        # bgr8
uint32 width                     # of the camera's frame
uint32 height
bool mirrored                    # whether the picture was flipped left to right
bool rectified                   # whether its topic's name says so

uint64 move_id           # of the last HeadCommand before the frame; with 0, the next four are empty
float64[] posture        # commanded if the move is over, else an estimate
float64[] posture_sigma  # of that estimate; zero if settled
float64[] change         # of the commanded posture in this move
float64[] trail          # as in HeadCommand, ending in this posture
float64[] positions      # as the joints report them, if they do and it has settled

uint8 phase
string reason            # why it is restless or astray

sensor_msgs/Image detail # mono8, and larger than the picture; only of an arm that has settled
sensor_msgs/Image depth  # 16UC1, of the picture's size; only from a depth camera, once it has settled
