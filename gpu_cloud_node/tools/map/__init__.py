"""`gpu_cloud map`: a recording or a folder of sweeps as a cloud and a 2D map."""

from .command import add_arguments, run

__all__ = ["add_arguments", "run"]
