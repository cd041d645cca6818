"""Planning with the spherical model."""
