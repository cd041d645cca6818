# How the pixels of the mosaic with the same stamp lie around the head.

std_msgs/Header header
uint32 width
uint32 height
