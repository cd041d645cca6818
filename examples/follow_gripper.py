"""Keeps the origin of a TF frame in the middle of the picture, however it or the base moves.

python3 examples/follow_gripper.py gripper_link
"""

import math
import sys
import time
from contextlib import suppress

from std_msgs.msg import Header

from learn_to_look.nodes.client import HeadClient


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: follow_gripper.py FRAME [NAMESPACE]")
    frame = sys.argv[1]
    namespace = sys.argv[2] if len(sys.argv) > 2 else ""
    with HeadClient(namespace) as head, suppress(KeyboardInterrupt):
        following = head.follow_point(0, 0, 0, Header(frame_id=frame))
        while not following.result:
            time.sleep(0.5)
            print(f"{math.degrees(following.error_rad):.2f} degrees off", flush=True)
        sys.exit(following.result.message)


if __name__ == "__main__":
    main()
