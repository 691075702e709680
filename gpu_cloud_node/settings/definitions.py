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

MAX_OUTPUTS = 8
USUAL_WINDOW = 0.05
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
    P("merge.window", "float", USUAL_WINDOW,
      "Seconds that a frame waits for a sensor whose cloud is due. Below the default, it also "
      "limits how far apart a frame's sweeps may begin.", 0, 60),
    P("merge.stamp_offsets", "floats", (),
      "Seconds to add to each input's stamps, for clouds without point times: -0.1 for a 10 Hz "
      "driver that stamps a sweep's end.", -1e10, 1e10),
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

    P("depth.edge_angle", "float", 0.0,
      "Removes a depth image's pixels that hang between a near edge and the background: those "
      "joined to both neighbours at less than this angle to the ray, in radians. 0 is off.",
      0, 1),
    names("depth.color_topics", MAX_INPUTS,
          "Colour images that are aligned with the depth images, for the first inputs in order. "
          "They become `rgb`."),

    *(parameter for stage in STAGES for parameter in stage.PARAMETERS),

    names("outputs.names", MAX_OUTPUTS,
          "More outputs from the same upload, each on the topic of its name. They take the "
          "settings above, and `outputs.<name>.<key>` replaces one for that output alone."),

    *(parameter for memory in MEMORIES for parameter in memory.PARAMETERS),

    choice("transport.mode", "auto serialized rclpy",
           "`serialized` takes and publishes clouds as bytes, which spares copies. `rclpy` "
           "converts them as any Python node does. `auto` is `serialized` where a trial at "
           "start-up works."),
    P("transport.udp_detour", "bool", True,
      "Take clouds over loopback UDP from a publisher with little shared memory, as Fast DDS "
      "gives by default."),
    P("lifecycle.managed", "bool", False,
      "Start unconfigured, as a lifecycle node. Read at start-up."),
    P("health.min_rate", "float", 0.0,
      "Warn when an input has fewer clouds a second; 0 takes 60% of its best steady rate.",
      0, 10_000),
    P("health.min_points", "int", 1,
      "Warn when an input's clouds have fewer valid points for 2 s; 0 is off.", 0),
    P("health.max_age", "float", 0.0,
      "Warn when stamps are further than this many seconds from the node's clock; 0 is off.", 0),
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
