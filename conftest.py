"""Lets the tests import this clone and their helpers: Humble's pytest has no `pythonpath`."""

import sys
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parent / folder) for folder in ("", "test")]
