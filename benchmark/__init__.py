"""Measures the product on its own simulator. docs/benchmarks.md explains each section."""
