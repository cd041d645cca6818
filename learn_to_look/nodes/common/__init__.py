"""What more than one node needs."""
