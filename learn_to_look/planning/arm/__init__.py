"""What an arm does otherwise than a head: where it looks next, and when that will do."""
