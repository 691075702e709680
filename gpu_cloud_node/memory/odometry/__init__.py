"""The sensor's path, from its own sweeps."""
