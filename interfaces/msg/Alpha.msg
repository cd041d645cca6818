# The posterior over the motor model, and all that aiming needs.

std_msgs/Header header  # frame_id is the base frame
uint64 move_id          # the last move that the estimator has finished with
string model            # spherical or planar

string[] names
float64[] mean
float64[] covariance    # row by row

bool calibrated
bool verified           # false after loading, until frames have confirmed the saved model
bool learning           # false while learning is frozen
string status           # a sentence
string obstacle         # why the model must not be aimed with; empty if it may

float64[] lower_limits_rad  # stored with the calibration; empty if there are none yet
float64[] upper_limits_rad

uint8[] archive         # the whole belief, for this package's nodes; its content may change
string mistake          # in the URDF or a driver, with its fix, if the pictures show one
string export_refusal   # those of the mistakes that no corrected URDF can fix
string fault            # a sentence while the camera or a joint is stuck
string unconfirmed      # what would confirm a calibration that is not verified
