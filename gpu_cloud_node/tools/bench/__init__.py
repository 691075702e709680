"""`gpu_cloud bench`, and the timing that it shares with the repository's benchmarks."""

from .command import add_arguments, run

__all__ = ["add_arguments", "run"]
