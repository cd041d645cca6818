"""Type aliases of the simulator."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Pair = tuple[float, float]
Triple = tuple[float, float, float]
Limits = tuple[Pair, ...]  # the lowest and highest set-point of each servo
