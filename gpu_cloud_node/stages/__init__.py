"""The stages, in the order that they run. Each folder holds all of one stage."""

from ..backends.stage import Stage
from .crop import Crop
from .deskew import Deskew
from .fields import Fields
from .filter import Filter
from .ground import Ground
from .normals import Normals
from .order import Order
from .outliers import Outliers
from .pack import Pack
from .rays import RayStage
from .sample import Sample
from .scan import Scanner
from .transform import Transform
from .voxel import Voxel

STAGES: tuple[type[Stage], ...] = (
    # Once for all outputs:
    Deskew,
    # Then for each output, point by point:
    Filter,
    Transform,
    Crop,
    Fields,
    # And on the points of all inputs together:
    Voxel,
    Outliers,
    Sample,
    Ground,
    Scanner,  # for a LaserScan
    RayStage,  # for a grid
    Order,
    Normals,
    Pack,
)

DROP_LABELS = {reason: label for stage in STAGES for reason, label in stage.DROPS.items()}
