"""Dynamixel and Feetech servos on a pseudo-terminal, for the real SDK to talk to.

It is written from the servos' manuals and has not been compared with a physical one. Its register
addresses are deliberately not the driver's own tables, so that a slip in either shows.
"""

from learn_to_look.hardware.emulator.bus import EmulatedBus, Faults
from learn_to_look.hardware.emulator.servo import EmulatedServo, Write

__all__ = ["EmulatedBus", "EmulatedServo", "Faults", "Write"]
