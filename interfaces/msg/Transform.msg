# The result of one fixation.

std_msgs/Header header  # the frame's
uint64 frame_number
uint64 move_id

Tau intended            # predicted from the set-points
Tau inferred            # tau*, the best g
float64[9] covariance   # of the inferred pose, row by row
