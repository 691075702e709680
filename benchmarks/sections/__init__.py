"""Each section measures one thing and yields tables, targets and failures."""

from .copies import floors, memory
from .features import features
from .peers import peers
from .scaling import leaves, sizes
from .stages import stages

SECTIONS = {f.__name__: f for f in (peers, floors, stages, features, memory, leaves, sizes)}
QUICK = ("peers", "floors", "stages", "features")
