# A change of view between two fixations, and its score.

float64[3] rotation  # rotation vector, radians; zero for the planar model
float64[2] shift_px  # how the picture's content moved

float64 motion_match
float64 image_match
float64 uncertainty_penalty
float64 g            # the sum of those three
