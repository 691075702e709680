"""The transforms that this node sends, set against those that others do."""

from collections import OrderedDict
from collections.abc import Callable

from ..formats.products import Link
from .transforms import TransformTree

_REMEMBERED = 4096  # of its own links, which come back on /tf
_CHECKED = 8  # of the latest that came


class OwnLinks:
    """REP 105 allows a frame one parent, and so a link one publisher."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self._warn = warn
        self._sent: OrderedDict[tuple[object, ...], None] = OrderedDict()

    def may_send(self, link: Link, owner: str, transforms: TransformTree) -> bool:
        """`owner` is the memory that makes it. Warns of whatever else places the same frame."""
        if cause := _refusal(link, transforms):
            self._warn(f"{owner} tf", f"the {owner} stays off /tf: {cause}")
            return False
        for stamp_ns, parent, translation in transforms.latest(link.child, _CHECKED):
            if (parent, link.child, stamp_ns, *translation) not in self._sent:
                self._warn(
                    f"{owner} tf",
                    f"another node sends {parent} -> {link.child} on /tf, and the {owner} sends "
                    f"{link.parent} -> {link.child}, so that frame jumps between two poses; turn "
                    f"one of them off",
                )
                break
        self._sent[(link.parent, link.child, link.stamp_ns, *link.pose[:3, 3].tolist())] = None
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)
        return True


def _refusal(link: Link, transforms: TransformTree) -> str:
    if not link.child:
        return "the clouds' frame_id is empty; set it in the driver"
    if link.child == link.parent:
        return f"{link.child!r} cannot be its own parent"
    if (parent := transforms.static_parent(link.child)) in (None, link.parent):
        return ""
    advice = "set odometry.base_frame to the root of the robot's frames"
    return f"{link.child!r} has the parent {parent!r} already; {advice}"
