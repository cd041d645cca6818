"""The `learn-to-look` command. Only the parts that talk to a running head need ROS."""

import re
import sys
from collections.abc import Sequence
from importlib import import_module

import cv2

from learn_to_look.cli.arguments import parse
from learn_to_look.hardware.problem import BusError

_OUT_OF_MEMORY = re.compile("Insufficient memory|bad_alloc")  # as OpenCV says it


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns 0, or 1 after a line that says why it failed.

    Wrong arguments exit with 2, and Ctrl-C returns 130.
    """
    options = parse(arguments)
    try:
        # Loaded only now, so that `stop` does not wait for the report's plotting library.
        module, function = options.command.split(".")
        getattr(import_module(f"{__name__}.{module}"), function)(options)
    except (ValueError, OSError, BusError) as error:
        print(f"learn-to-look: {error}", file=sys.stderr)
        return 1
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        print(
            "learn-to-look: out of memory: allow it more, or give it fewer pictures",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print("learn-to-look: interrupted", file=sys.stderr)
        return 130
    return 0
