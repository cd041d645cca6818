"""Pictures in, links out: where a picture lies among the keyframes, which is tau*."""
