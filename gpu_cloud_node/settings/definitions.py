"""Every setting: those of the pipeline as a whole, and those that stages and memories declare."""

from dataclasses import replace

from ..backends.job import MAX_INPUTS
from ..backends.stage import Stage
from ..cloud import MAX_POINTS
from ..memory import MEMORIES
from ..memory.base import Memory
from ..parameter import FAR, choice, names
from ..parameter import Parameter as P
from ..stages import STAGES
from . import depth, supervision, transport, waiting

MAX_OUTPUTS = 8
PARTS: tuple[type[Stage] | type[Memory], ...] = (*STAGES, *MEMORIES)  # each declares and checks

# fmt: off
_ALL = (
    choice("backend", "auto cuda numpy",
           "`auto` falls back to NumPy and says why; `cuda` never does, and exits non-zero."),
    P("max_points", "int", 1 << 20, "Capacity of the GPU workspace, in points per frame.",
      1, MAX_POINTS),
    choice("on_overflow", "cpu drop",
           "A frame above `max_points` runs on the CPU or is a counted drop, never truncated."),
    P("cuda.device", "int", 0, "The GPU's number.", 0, 1023),
    P("cuda.min_points", "int", 0,
      "Smaller frames stay on the CPU. The GPU was faster at every size measured.", 0, MAX_POINTS),
    choice("cuda.memory", "auto pinned mapped",
           "`pinned`, which `auto` chooses, copies to the GPU. `mapped` lets it read host memory: "
           "no faster on a discrete GPU, and untried on an integrated one."),
    P("cuda.copy_threads", "int", 0,
      "Threads that copy a large cloud into pinned memory; 0 chooses by the number of cores.",
      0, 16),

    names("merge.inputs", MAX_INPUTS, "Two to eight topics to merge in place of `input`."),
    *waiting.PARAMETERS,
    P("merge.source_field", "text", "",
      "Adds a uint8 field of this name with each point's index in `merge.inputs`."),
    P("merge.intensity_scales", "floats", (),
      "One factor per input, applied on top of `fields.intensity_scale`.", 0, FAR),
    P("merge.translations", "floats", (),
      "For `fixed`: x, y, z of each input in turn, in place of `transform.translation`.",
      -FAR, FAR),
    P("merge.rotations_rpy", "floats", (),
      "For `fixed`: roll, pitch, yaw of each input in turn, in place of `transform.rotation_rpy`.",
      -7, 7),

    *depth.PARAMETERS,
    *(parameter for stage in STAGES for parameter in stage.PARAMETERS),

    names("outputs.names", MAX_OUTPUTS,
          "More outputs from the same upload, each on the topic of its name. They take the "
          "settings above, and `outputs.<name>.<key>` replaces one for that output alone."),

    *(parameter for memory in MEMORIES for parameter in memory.PARAMETERS),
    *transport.PARAMETERS,
    *supervision.PARAMETERS,
)
# fmt: on

PARAMETERS = {parameter.name: parameter for parameter in _ALL}

# The settings that exist once for each name in a list.
GROUPS = {parameter.name: parameter.members for parameter in _ALL if parameter.members}


def member_parameters(group: str, member: str) -> list[P]:
    """The settings of one field or box, such as `crop.body.min`."""
    pattern = GROUPS[group]
    prefix = f"{pattern.partition('.')[0]}.{member}"
    return [replace(p, name=p.name.replace(pattern, prefix)) for p in _ALL if pattern in p.name]


def definition_of(key: str) -> P | None:
    """The definition of any well-formed key, whether or not its field, box or output is listed."""
    if key in PARAMETERS and "<" not in key:
        return PARAMETERS[key]
    section, _, rest = key.partition(".")
    if section == "outputs":
        shared = definition_of(rest.partition(".")[2])
        # With no default, even the usual value counts as an override.
        return shared and replace(shared, name=key, default=None)
    member = rest.rpartition(".")[0]
    members = (p for group in GROUPS for p in member_parameters(group, member))
    return next((parameter for parameter in members if parameter.name == key), None)
