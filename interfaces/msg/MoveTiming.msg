# The learned time course of a move.

std_msgs/Header header
uint32 moves              # how many have been measured; with none, the rest are guesses
float64 delay_s           # from a command to the arrival of a frame exposed as the head starts
float64 speed_rad_s       # of the set-points, at most what was asked for
float64 settling_s        # from the end of the travel until the picture is still
float64 frame_interval_s
