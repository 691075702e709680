"""A map of planes, and the alignment of a cloud to it. `method.py` describes the method."""
