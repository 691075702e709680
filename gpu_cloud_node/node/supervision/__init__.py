"""What tells the robot how the node is doing: health, diagnostics and the lifecycle."""
