# How the pixels of the mosaic with the same stamp lie around the head, in the base frame.
# Pixel (column, row) has the azimuth left - step * column and the elevation top - step * row.

std_msgs/Header header
float64 left
float64 top
float64 step   # radians for each pixel
uint32 width
uint32 height
bool flat      # the planar model's: those two are y and z on the plane x = 1 m
