"""The files that the package reads and writes."""
