"""What a stage is to the backends. The stages themselves are in `gpu_cloud_node.stages`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..cloud import Field
from ..parameter import Parameter

if TYPE_CHECKING:
    from .cuda.graph import Graph
    from .job import Context, Outcome, StageInput
    from .numpy.points import InputPoints, Points

Values = Mapping[str, Any]  # settings, by their dotted names
Writer = Callable[[Any], None]  # puts what `prepare` returned into a kernel's struct


class Stage:
    """The class declares a stage. An instance holds its settings, worked out for one layout."""

    NAME: ClassVar[str]  # of its folder, which holds NAME.cu
    PARAMETERS: ClassVar[tuple[Parameter, ...]] = ()
    DROPS: ClassVar[dict[str, str]] = {}  # its reasons in `Stats.dropped`, each with a label
    COUNTERS: ClassVar[tuple[str, ...]] = ()  # what else it counts; COUNT_<NAME> in a kernel
    CONSTANTS: ClassVar[dict[str, Any]] = {}  # numbers that its kernels share with Python
    MORE_KERNELS: ClassVar[tuple[str, ...]] = ()  # files that follow NAME.cu
    OUTPUT_TYPES: ClassVar[tuple[str, ...]] = (
        "cloud",
        "scan",
        "grid",
    )  # the outputs that it serves

    enabled = True  # a stage that is off is left out of the frame
    warnings: Iterable[str] = ()  # about the settings and the layouts

    @staticmethod
    def check(values: Values) -> None:
        """Raise `SettingsError` for settings that contradict each other."""

    @staticmethod
    def doubts(values: Values) -> Iterable[str]:
        """Warnings for settings that are valid, but unlikely to do what was meant."""
        return ()

    @staticmethod
    def added_fields(values: Values) -> tuple[Field, ...]:
        """Float fields that the output gains. They are NaN until the stage writes them."""
        return ()

    def review(self, outcome: Outcome) -> None:
        """After either backend: add to `outcome.warnings` what the frame calls for."""


class FrontStage(Stage):
    """Moves points in the sensor's frame, once for all outputs.

    Its kernel file defines a struct with the class's name, and `apply(that struct, Point&)`.
    """

    def __init__(self, settings: Values) -> None:
        raise NotImplementedError

    def prepare(self, given: StageInput) -> Any:
        """What one input needs in this frame; None if there is nothing to do."""
        raise NotImplementedError

    def move(
        self, value: Any, rows: np.ndarray, index: np.ndarray, xyz: np.ndarray, shift: bool
    ) -> np.ndarray:
        """On NumPy: where `xyz`, of the input's `rows[index]`, goes; without `shift`, it turns."""
        raise NotImplementedError

    def bind(self, struct: Any) -> Writer:
        """On CUDA: what fills its struct for each frame."""
        raise NotImplementedError


class PointStage(Stage):
    """Looks at one point at a time. There is an instance for each input of each output.

    Its kernel file is like a front stage's, and a struct of zeros has to do nothing. All these
    stages run in one kernel.
    """

    varies = False  # whether each frame needs `prepare`

    def __init__(self, context: Context, index: int) -> None:
        raise NotImplementedError

    def prepare(self, given: StageInput) -> Any:
        """What its input needs in this frame. A `CloudError` costs this output alone."""

    def run(self, points: InputPoints, value: Any) -> None:
        """On NumPy."""
        raise NotImplementedError

    def bind(self, struct: Any, graph: Graph) -> Writer | None:
        """On CUDA: fill in what never changes. If it `varies`, return what writes the rest."""
        raise NotImplementedError


class CloudStage(Stage):
    """Works on all of an output's points together, after the inputs are merged."""

    def __init__(self, context: Context) -> None:
        raise NotImplementedError

    def preview(self, points: Points) -> None:
        """On NumPy: a look at the points before any cloud stage runs.

        Outputs that have the same points then have the same `points.shared`, to do such work once.
        """

    def launch_preview(self, graph: Graph) -> None:
        """The same on CUDA, with `graph.shared`. The points have no list yet."""

    def run(self, points: Points) -> None:
        """On NumPy."""
        raise NotImplementedError

    def launch(self, graph: Graph) -> None:
        """On CUDA: add its kernels to the graph. Called once, not for each frame."""
        raise NotImplementedError
