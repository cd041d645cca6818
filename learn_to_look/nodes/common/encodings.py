"""The decoders, for the nodes."""

from learn_to_look.storage.encodings import decode, decode_compressed

__all__ = ["decode", "decode_compressed"]
