"""Our odometry beside its peers: `python -m benchmarks.odometry_peers`."""
