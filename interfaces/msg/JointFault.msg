# A driver's word that a joint did not, or may not, do as commanded. Nothing is learned from that move.

uint8 COMMUNICATION=1  # the servo or the port does not answer
uint8 ALERT=2          # overload, heat, voltage
uint8 STALL=3          # something stopped it short of its goal
uint8 REFUSED=4        # the driver did not pass the goal on, or changed it

std_msgs/Header header
string joint_name
uint8 kind
string message
