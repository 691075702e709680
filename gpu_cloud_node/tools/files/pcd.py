"""The names that programs written for 0.1 and 0.2 import from here."""

from ...formats.pcd import read_pcd, write_pcd
from ...formats.points import ORIGIN, Style

__all__ = ["ORIGIN", "Style", "read_pcd", "write_pcd"]
