"""Other ways to downsample a cloud. Each raises `Missing` where it cannot run."""
