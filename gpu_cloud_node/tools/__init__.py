"""The command line and what it needs: file formats, the simulated LiDAR, pictures."""
