"""Model selection: the proposals, and the loop that keeps those with the most evidence."""
