"""A tree of frames over time. It answers as tf2's buffer does, but outlives a wrong stamp.

The answers are those of Jazzy's tf2 to the last bit on x86-64; another build of tf2 may round
differently. Nothing is interpolated across more than 10 s, and a stamp of 0 is a time like any
other, not "the latest". A leading slash in a frame's name is ignored.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..errors import CloudError
from ..geometry import from_quaternion
from ..geometry.quaternions import Numbers, Pose
from .cloud_set import NotYet
from .timeline import KEPT_NS, Timeline

_LEAST_SAMPLES = 512  # of each link, however old

# The parent, then parent_from_child. Plain tuples cost the garbage collector nothing.
_Link = tuple[str, Numbers, Numbers]


class TransformTree:
    """Interpolates between samples and never extrapolates. Static transforms hold at any time.

    It keeps the last 10 s, and all that clouds in a deep queue still need.
    """

    def __init__(self) -> None:
        self.unavailable = ""  # why no transform can ever come, if so
        self._static: dict[str, _Link] = {}  # by child
        # Of several with one stamp, the first serves earlier times and the last later ones.
        self._dynamic: dict[str, Timeline[tuple[_Link, _Link]]] = {}
        self._constant: dict[tuple[str, str], np.ndarray] = {}  # answers from static links alone

    @property
    def has_dynamic(self) -> bool:
        return bool(self._dynamic)

    def add(
        self,
        parent: str,
        child: str,
        stamp_ns: int,
        translation: Sequence[float],
        xyzw: Sequence[float],
        static: bool = False,
    ) -> bool:
        """False for a transform that is no use."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        usable = math.isfinite(sum(translation)) and 1e-6 < math.hypot(*xyzw) < 1e6
        if not parent or not child or parent == child or not usable:
            return False
        link = parent, tuple(translation), tuple(xyzw)
        if static or child not in self._dynamic:
            self._constant.clear()
        if static:
            self._static[child] = link
            self._dynamic.pop(child, None)
            return True
        if child not in self._dynamic:
            self._dynamic[child] = Timeline(_LEAST_SAMPLES)
        samples = self._dynamic[child]
        twin = samples.get(stamp_ns)
        samples.add(stamp_ns, (twin[0] if twin else link, link))
        return True

    def is_parent(self, frame: str) -> bool:
        """Whether a frame is given in this one. Our own link from the map does not count so."""
        return frame in self._parents()

    def static_parent(self, child: str) -> str | None:
        return self._static[child][0] if child in self._static else None

    def latest(self, child: str, count: int) -> list[tuple[int, str, Numbers]]:
        """The stamp, parent and translation of the last links on /tf that place this frame."""
        samples = self._dynamic[child].latest(count) if child in self._dynamic else []
        return [(stamp_ns, link[0], link[1]) for stamp_ns, twins in samples for link in twins]

    def trim(self, needed_ns: Sequence[int]) -> None:
        for samples in self._dynamic.values():
            samples.trim(needed_ns)

    def clear_dynamic(self) -> None:
        self._dynamic.clear()

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """target_from_source. Raises `NotYet`, or `CloudError` where waiting is no use."""
        if (matrix := self._constant.get((target, source))) is not None:
            return matrix
        failure = f"no transform from {source!r} to {target!r}"
        if not source:
            raise CloudError(f"{failure}: the frame_id is empty; set it in the driver", "transform")
        if self.unavailable:
            raise CloudError(f"{failure}: {self.unavailable}", "transform")
        above_source, source_gap = self._ancestors(source, stamp_ns, target)
        if target in above_source:
            pose, children = above_source[target], list(above_source)[:-1]
        else:
            above_target, target_gap = self._ancestors(target, stamp_ns, source)
            meeting = source if source in above_target else next(reversed(above_source))
            if meeting not in above_target:
                cause = self._unknown({source, target}) or source_gap or target_gap
                raise NotYet(f"{failure}: {cause or 'they are in separate trees'}", "transform")
            pose = above_target[meeting].inverse() @ above_source[meeting]
            children = [*above_source, *above_target]
        matrix = from_quaternion(*pose.normalized())
        if self._dynamic.keys().isdisjoint(children):
            matrix.flags.writeable = False
            self._constant[target, source] = matrix
        return matrix

    def _ancestors(self, frame: str, stamp_ns: int, goal: str) -> tuple[dict[str, Pose], str]:
        """ancestor_from_frame, nearest first, and why the chain ends early if it does."""
        found = {frame: Pose()}
        while frame != goal and (frame in self._static or frame in self._dynamic):
            link = self._at(frame, stamp_ns)
            if link is None:
                first, last = (self._dynamic[frame].times[end] * 1e-9 for end in (0, -1))
                span = f"from {first:.3f} to {last:.3f} s, not at {stamp_ns * 1e-9:.3f} s"
                return found, f"{frame!r} is known {span}"
            parent, parent_from_frame = link
            if parent in found:
                return found, f"the frames form a loop at {frame!r}"
            found[parent] = parent_from_frame @ found[frame]
            frame = parent
        return found, ""

    def _at(self, child: str, stamp_ns: int) -> tuple[str, Pose] | None:
        samples = self._dynamic.get(child)
        times = samples.around(stamp_ns, stamp_ns) if samples else []
        if not samples or not times:
            # A single message on /tf may be a mistake, and does not end a static link.
            static = child in self._static and len(samples or ()) < 2
            return _posed(self._static[child]) if static else None
        if len(times) == 1:
            first, last = samples[stamp_ns]
            if stamp_ns == samples.times[0] < samples.times[-1]:
                return _posed(first)
            times = samples.around(stamp_ns, stamp_ns + 1)  # tf2 interpolates here too, and rounds
            if not times or times[1] - times[0] > KEPT_NS:
                return _posed(last)
        elif times[1] - times[0] > KEPT_NS:
            return None
        (parent, a), (next_parent, b) = _posed(samples[times[0]][1]), _posed(samples[times[1]][0])
        ratio = (stamp_ns - times[0]) / (times[1] - times[0])
        return parent, a.towards(b, ratio) if parent == next_parent else a

    def _frames(self) -> set[str]:
        return {*self._static, *self._dynamic, *self._parents()}

    def _parents(self) -> set[str]:
        latest = [samples[samples.times[-1]][1] for samples in self._dynamic.values()]
        return {link[0] for link in (*self._static.values(), *latest)}

    def _unknown(self, frames: set[str]) -> str:
        known = self._frames()
        if frames <= known:
            return ""
        others = f"only {', '.join(sorted(known))}" if known else "nor any other"
        return f"TF has no frame {min(frames - known)!r}, {others}"


def _posed(link: _Link) -> tuple[str, Pose]:
    return link[0], Pose(link[1], link[2]).normalized()
