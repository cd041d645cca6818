# How much of the world the head has seen and can see.

std_msgs/Header header
uint64 move_id          # as in Alpha

float64[2] view_deg     # the field of view, across and down; zero while unknown
float64[2] regard_deg   # the field of regard: all that the limits let the camera see
float64 regard_ratio    # its area over the field of view's

uint8[] archive         # the coarse map for exploring, for this package's nodes; may change
