"""The CPU backend. Coordinates are (3, N) float64 arrays; rows are (N, size) bytes."""

from .backend import NumpyBackend

__all__ = ["NumpyBackend"]
