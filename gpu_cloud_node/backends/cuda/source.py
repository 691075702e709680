"""The kernels as one text for NVRTC. Nothing in it depends on a cloud or on the settings."""

import re
from ctypes import sizeof
from pathlib import Path

from ...settings import definitions
from .. import arithmetic, job
from . import structs

OPTIONS = ("--std=c++14", "--fmad=false")  # a fused multiply-add rounds differently from NumPy

_FILES = (
    "frame.cuh",
    "common.cuh",
    "sums.cuh",
    "filter.cu",
    "voxel.cu",
    "fields.cu",
    "select.cu",
    "order.cu",
    "outliers.cu",
    "ground.cu",
    "pack.cu",
)
_CONSTANTS = {
    definitions: "MAX_LIMITS MAX_BOXES MAX_INPUTS MAX_MEAN_K",
    job: "MAX_RULES",
    arithmetic: "POSE_STEPS MEAN_BITS COARSE_CELL SUM_GROUPS SUM_LANES "
    "PLANE_GUESSES PLANE_SAMPLES PLANE_MOST_BELOW PLANE_TRIES",
    structs: "BLOCK BLOCK_BITS ALIGNMENT MAX_COPIES MAX_SUMS RULES_PER_PASS LEAF_POINTS "
    "ALL_POINTS NO_LIST",
}
_ENUMS = {
    "COUNT": job.COUNTERS,
    "VOXEL": structs.VOXEL_MODES,
    "RULE": structs.RULE_OPERATIONS,
    "KEY": structs.SORT_KEYS,
}


def kernel_source() -> str:
    constants = {"COUNTERS": len(job.COUNTERS)}
    for module, shared in _CONSTANTS.items():
        constants.update((name, getattr(module, name)) for name in shared.split())
    for prefix, names in _ENUMS.items():
        constants.update((f"{prefix}_{name.upper()}", value) for value, name in enumerate(names))
    lines = [f"#define {name} ({value})" for name, value in constants.items()]

    folder = Path(__file__).with_name("kernels")
    for name in _FILES:
        lines += [f'#line 1 "{name}"', (folder / name).read_text()]

    lines.append('#line 1 "structs.py"')
    for struct in structs.ALL:
        name = struct.__name__
        lines.append(f'static_assert(sizeof({name}) == {sizeof(struct)}, "{name}");')
        for member, _ in struct._fields_:
            offset = getattr(struct, member).offset
            place = f"(u64)__INTADDR__(&(({name}*)0)->{member})"  # NVRTC has no offsetof
            lines.append(f'static_assert({place} == {offset}, "{name}.{member}");')
    return "\n".join(lines)


def kernel_names(source: str) -> list[str]:
    return re.findall(r"^KERNEL (\w+)", source, re.MULTILINE)
