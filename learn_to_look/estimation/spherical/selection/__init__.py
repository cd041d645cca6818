"""The one way to choose: proposals, and the loop that keeps the one with most evidence."""
