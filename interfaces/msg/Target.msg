# One of a stream of targets to follow. The fields are those of LookAt.

uint8 PIXEL=0
uint8 MOSAIC_PIXEL=1
uint8 DIRECTION=2
uint8 POINT=3

std_msgs/Header header
uint8 kind
float64 x
float64 y
float64 z
float64 max_speed_rad_s
