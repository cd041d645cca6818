# Whether a frame can be relied on.

std_msgs/Header header  # the frame's
bool trusted
string quality          # one word, such as good, blurred or featureless
string reason           # a sentence
