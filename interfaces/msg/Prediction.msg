# How well a URDF with its CameraInfo, or a calibration, has predicted the moves of a check.

string name
string objection     # why it fails; empty if it holds
float64 miss_px      # RMS over the moves; NaN if too few pictures matched
float64 miss_rad
float64[] misses_px  # one for each move
