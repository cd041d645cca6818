"""Finding tau*: where a new picture lies among the keyframes."""
