"""The time course of a move, learned from the frames that arrive during it (section V.1).

All times are seconds on the reader's own clock, taken on arrival. A camera's stamps play no part.
"""
