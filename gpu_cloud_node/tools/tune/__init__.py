"""`gpu_cloud tune`: what each stage removes, what the leaf size costs, and a picture of it."""

from .command import add_arguments, run

__all__ = ["add_arguments", "run"]
