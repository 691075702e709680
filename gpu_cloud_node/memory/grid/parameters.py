"""The grid's settings, and what follows from them."""

from collections.abc import Iterator
from math import inf

from ...backends.stage import Values
from ...errors import SettingsError
from ...parameter import Parameter as P
from ...parameter import check_order
from ...stages.ground.viewpoint import BODY_FRAMES
from .method import FAR, MOST_LAYERS, Geometry, Heights

MOST_SIDE = 4096  # cells
_THINNEST, _THICKEST = 100, 250  # layers, in mm

# fmt: off
PARAMETERS = (
    P("grid.size", "float", 25.6, f"The grid's side in metres, of 16 to {MOST_SIDE} cells.", 0),
    P("grid.resolution", "float", 0.05, "A cell's side, in metres.", 0.005, 2),
    P("grid.min_height", "float", -inf,
      "The lowest point that counts, in metres: above the ground or, with no ground mode, z in "
      "the output frame. What lies lower is floor."),
    P("grid.max_height", "float", 2.0, "The highest point that counts, likewise."),
    P("grid.max_step", "float", 0.07,
      "A higher step is an obstacle, up or down, even if the ground stage calls it ground. In "
      "metres.", 0.01, 100),
    P("grid.decay", "float", 0.0,
      "Seconds after which an obstacle that was not seen again is forgotten. 0 keeps it until a "
      "sensor sees through its place.", 0, 1e6),
    P("grid.max_gap", "float", 10.0,
      "A stamp that goes back, or forward by more than this many seconds, clears the grid.", 1e-3),
    P("grid.max_jump", "float", 1.0,
      "So does a pose this many metres, or a third as many radians, beyond where the sensor can "
      "have moved.", 1e-3),
)
# fmt: on


def check(values: Values) -> None:
    check_order(values, "grid.min_height", "grid.max_height")
    if values["output.type"] != "grid":
        return
    size, resolution = values["grid.size"], values["grid.resolution"]
    if not 15.5 <= size / resolution < MOST_SIDE + 0.5:
        raise SettingsError(
            f"grid.size {size:g} at grid.resolution {resolution:g} is {size / resolution:,.0f} "
            f"cells a side; a grid needs 16, and more than {MOST_SIDE} take too much memory"
        )
    if not values["transform.target_frame"]:
        raise SettingsError(
            "output.type is grid, which needs a fixed frame as transform.target_frame, such as odom"
        )
    if (up := values["ground.up"]) and up[2] < max(map(abs, up)):
        raise SettingsError("ground.up has to point along z for a grid, which lies in x and y")


def doubts(values: Values) -> Iterator[str]:
    if values["output.type"] != "grid":
        return
    if (frame := values["transform.target_frame"]).endswith(BODY_FRAMES):
        yield f"a grid in {frame} smears as the robot moves; set transform.target_frame: odom"
    if values["ground.mode"] == "none" and values["grid.min_height"] == -inf:
        yield "the floor will fill the grid; set ground.mode: terrain, or grid.min_height"


def geometry_of(values: Values) -> Geometry:
    resolution, heights = values["grid.resolution"] * 1000, heights_of(values)
    span = max(heights.highest - max(heights.lowest, heights.floor_top), 0)
    thickness = int(max(min(span / (MOST_LAYERS - 2) + 1, _THICKEST), _THINNEST, resolution))
    layers = int(min(span // thickness + 2, MOST_LAYERS))
    return Geometry(round(values["grid.size"] * 1000 / resolution), resolution, layers, thickness)


def heights_of(values: Values) -> Heights:
    keys = ("grid.min_height", "grid.max_height", "grid.max_step", "ground.distance")
    lowest, highest, step, distance = (
        float(round(min(max(values[key] * 1000, -FAR / 100), FAR / 100))) for key in keys
    )
    if values["ground.mode"] == "none":
        return Heights(-FAR, lowest, lowest, highest, False, False)
    if values["ground.mode"] == "height":
        return Heights(0.0, 0.0, lowest, highest, False, False)
    return Heights(-step, min(step, distance), lowest, highest, False, True)
