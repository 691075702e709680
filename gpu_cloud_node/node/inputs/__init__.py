"""What the node receives: clouds of each kind, TF and motion, and the watch on each sensor."""
