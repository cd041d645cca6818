# The coarse map for exploring: the views so far, and how much texture each had.

std_msgs/Header header
uint64 move_id   # as in Alpha
uint8[] archive  # for this package's nodes; its content may change
