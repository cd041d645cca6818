# What one fixation cost to explain, once the estimator has finished with it.

std_msgs/Header header  # the frame's
uint64 frame_number
uint64 move_id

float64 reconstruction
float64 divergence      # KL from the previous posterior
float64 surprise
bool learned            # whether the frame was used to change the model
