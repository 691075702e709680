"""Kernel files as one text for NVRTC. Nothing in it depends on a cloud or on the settings."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...cloud.depth import LEAST_DEPTH
from ..arithmetic import SUM_GROUPS, SUM_LANES
from ..job import MAX_INPUTS
from ..stage import CloudStage, FrontStage, PointStage, Stage
from .structs import parse_structs, size_checks

OPTIONS = ("--std=c++14", "--fmad=false")  # a fused multiply-add rounds differently from NumPy
KERNELS = Path(__file__).with_name("kernels")

BLOCK_BITS = 8
BLOCK = 1 << BLOCK_BITS  # threads in every block
ALIGNMENT = 256
MAX_SUMS = 16
LEAF_POINTS = 8


class KernelSource:
    """common.cuh and `parts`, which are files or code, with `constants` defined ahead of them."""

    def __init__(self, parts: Iterable[Path | str], constants: Mapping[str, Any]) -> None:
        constants = {"BLOCK": BLOCK, "BLOCK_BITS": BLOCK_BITS, **constants}
        lines = [f"#define {name} ({value!r})" for name, value in constants.items()]
        for part in (KERNELS / "common.cuh", *parts):
            lines += (
                [part] if isinstance(part, str) else [f'#line 1 "{part.name}"', part.read_text()]
            )
        code = "\n".join(lines)
        self.structs = parse_structs(code, constants)
        self.kernels: list[str] = re.findall(r"^KERNEL (\w+)", code, re.MULTILINE)
        self.text = f"{code}\n{size_checks(self.structs)}\n"


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def enumeration(prefix: str, names: Iterable[str]) -> dict[str, int]:
    """Constants such as VOXEL_FIRST, for each name's place in `names`."""
    return {f"{prefix}_{name.upper()}": number for number, name in enumerate(names)}


class _Single(float):
    def __repr__(self) -> str:
        return f"{float(self)!r}f"


def singles(**constants: float) -> dict[str, float]:
    """Constants that are float32 in a kernel, as a Python float is beside a float32 array."""
    return {name: _Single(value) for name, value in constants.items()}


def counter_names(stages: Iterable[type[Stage]]) -> tuple[str, ...]:
    return tuple(name for stage in stages for name in (*stage.DROPS, *stage.COUNTERS))


def stage_source(stages: tuple[type[Stage], ...]) -> KernelSource:
    """The kernels of all stages, and those that they share."""
    front, point, cloud = (
        [stage for stage in stages if issubclass(stage, kind)]
        for kind in (FrontStage, PointStage, CloudStage)
    )
    counters = counter_names(stages)
    constants = {
        **enumeration("COUNT", counters),
        **{name: value for stage in stages for name, value in stage.CONSTANTS.items()},
        "COUNTERS": len(counters),
        "POINT_COUNTERS": len(counter_names(front + point)),  # these come first
        "ALIGNMENT": ALIGNMENT,
        "LEAF_POINTS": LEAF_POINTS,
        "LEAST_DEPTH": LEAST_DEPTH,
        "MAX_INPUTS": MAX_INPUTS,
        "MAX_SUMS": MAX_SUMS,
        "SUM_GROUPS": SUM_GROUPS,
        "SUM_LANES": SUM_LANES,
    }
    shared = ("points.cuh", "sums.cuh", "depth.cu", "select.cu", "sort.cu", "neighbors.cu")
    parts: list[Path | str] = [
        *(KERNELS / name for name in shared),
        *_files(front),
        _chain("FrontStages", front),
        *_files(point),
        _chain("PointStages", point),
        KERNELS / "point_stages.cu",
        *_files(cloud),
    ]
    return KernelSource(parts, constants)


def _files(stages: Iterable[type[Stage]]) -> list[Path]:
    return [
        Path(inspect.getfile(stage)).with_name(name)
        for stage in stages
        for name in (f"{stage.NAME}.cu", *stage.MORE_KERNELS)
    ]


def _chain(name: str, stages: Sequence[type[Stage]]) -> str:
    """A struct with a member for each stage, and an `apply` that runs them in order."""
    members = " ".join(f"{stage.__name__} {stage.NAME};" for stage in stages)
    calls = " ".join(f"apply(stages.{stage.NAME}, point);" for stage in stages)
    return (
        f"SHARED struct {name} {{ {members} }};\n"
        f"__device__ void apply(const {name}& stages, Point& point) {{ {calls} }}"
    )
