# How much the camera sees at once, against all that the limits let it see.

std_msgs/Header header
float64[2] view_deg    # across and down
float64[2] regard_deg
float64 ratio          # of their areas
