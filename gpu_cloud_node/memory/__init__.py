"""What remembers earlier frames. Each folder holds all of one memory."""
