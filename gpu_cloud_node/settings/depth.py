"""The settings for inputs that are depth images."""

from ..backends.job import MAX_INPUTS
from ..parameter import Parameter as P
from ..parameter import names

# fmt: off
PARAMETERS = (
    P("depth.edge_angle", "float", 0.0,
      "Removes a depth image's pixels that hang between a near edge and the background: those "
      "joined to both neighbours at less than this angle to the ray, in radians. 0 is off.",
      0, 1),
    names("depth.color_topics", MAX_INPUTS,
          "Colour images that are aligned with the depth images, for the first inputs in order. "
          "They become `rgb`."),
)
# fmt: on
