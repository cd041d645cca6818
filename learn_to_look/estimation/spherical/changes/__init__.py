"""Noticing that the head or the room is no longer as it was learned."""
