"""Where an arm's planning differs from a head's: where it looks next, and when it is done."""
