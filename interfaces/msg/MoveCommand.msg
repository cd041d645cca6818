# What the planner last asked of the head. Set-points are nominal radians.

std_msgs/Header header
uint64 move_id                 # grows with every command, also across restarts
string[2] joint_names
float64[2] start               # where the head was; NaN if that is unknown
float64[2] posture             # where it is to go; equal to start if it only stays there
float64[] trail                # each servo's last turning points, in rows of two, then the posture
float64 duration_s             # that the head was given for it
float64 arrival_tolerance_rad  # how near its joint states must come; zero if it has none
float64[2] lower_limits_rad
float64[2] upper_limits_rad
