# What really happened in one simulated frame. No node that learns reads it.

std_msgs/Header header           # the frame's
builtin_interfaces/Time exposed
float64[] angles                 # of the joints, behind the gears
bool in_motion
