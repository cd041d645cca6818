# What the planner last asked of the head. Set-points are nominal radians.

std_msgs/Header header
uint64 move_id           # grows with every command, also across restarts
string[2] joint_names
float64[2] start         # where the head was
float64[2] posture       # where it is to go; equal to start if it only stays there
float64[] trail          # each servo's last turning points, in rows of two; the last is the posture
float64 speed            # of the servo that has further to go, rad/s
float64[2] lower_limits
float64[2] upper_limits
