# What the planner last asked of the head. Set-points are nominal radians, one for each joint.

std_msgs/Header header
uint64 move_id                 # grows with every command, also across restarts
string[] joint_names
float64[] start                # where the head was; NaN if that is unknown
float64[] posture              # where it is to go; equal to start if it only stays there
float64[] trail                # the joints' last turning points, row by row, then the posture
float64 duration_s             # that the head was given for it
float64 arrival_tolerance_rad  # how near its joint states must come; zero if it has none
float64[] lower_limits_rad
float64[] upper_limits_rad
bool is_check                  # its picture is for a check, and is not learned from
float64 ramp_s                 # of the duration, to speed up; it takes as long to slow down
bool is_arm                    # its frames at rest are wanted in detail
bool is_pursuit                # another command will follow before this one ends
