"""A tree of frames over time that answers as tf2's buffer does."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import CloudError
from ...pipeline.geometry import IDENTITY, from_quaternion

_KEPT_NS = 10 * 10**9  # tf2's default


class _Sample(NamedTuple):
    """parent_from_child"""

    stamp_ns: int
    parent: str
    translation: np.ndarray
    xyzw: np.ndarray


class TransformTree:
    """Interpolates between samples and never extrapolates. Static transforms hold at any time."""

    def __init__(self) -> None:
        self._samples: dict[str, list[_Sample]] = {}  # by child, in order of time
        self._static: set[str] = set()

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
        parent, child, norm = parent.lstrip("/"), child.lstrip("/"), math.hypot(*xyzw)
        finite = math.isfinite(sum(translation) + norm)
        if not parent or not child or parent == child or not finite or norm < 1e-6:
            return False
        sample = _Sample(stamp_ns, parent, np.array(translation, float), np.array(xyzw) / norm)
        if static or child in self._static or child not in self._samples:
            self._samples[child] = [sample]
            (self._static.add if static else self._static.discard)(child)
            return True
        samples = self._samples[child]
        if stamp_ns < samples[-1].stamp_ns - _KEPT_NS:
            return False
        place = _place(samples, stamp_ns)
        repeated = place < len(samples) and samples[place].stamp_ns == stamp_ns
        samples[place : place + repeated] = [sample]
        del samples[: _place(samples, samples[-1].stamp_ns - _KEPT_NS)]
        return True

    def clear_dynamic(self) -> None:
        self._samples = {child: self._samples[child] for child in self._static}

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """target_from_source"""
        if target == source:
            return IDENTITY
        above_source, source_gap = self._ancestors(source, stamp_ns)
        above_target, target_gap = self._ancestors(target, stamp_ns)
        for frame, frame_from_source in above_source.items():
            if frame in above_target:
                return np.linalg.inv(above_target[frame]) @ frame_from_source
        known = {*self._samples, *(s[-1].parent for s in self._samples.values())}
        unknown = next((frame for frame in (source, target) if frame not in known), None)
        cause = source_gap or target_gap or "they are in separate trees"
        if unknown is not None:
            cause = f"TF has no frame {unknown!r}, only {', '.join(sorted(known)) or 'none'}"
        raise CloudError(f"no transform from {source!r} to {target!r}: {cause}", "transform")

    def _ancestors(self, frame: str, stamp_ns: int) -> tuple[dict[str, np.ndarray], str]:
        """ancestor_from_frame, nearest first, and why the chain ends early if it does."""
        found = {frame: IDENTITY}
        while frame in self._samples:
            sample = self._at(frame, stamp_ns)
            if sample is None:
                first, last = (self._samples[frame][end].stamp_ns * 1e-9 for end in (0, -1))
                span = f"from {first:.3f} to {last:.3f} s, not at {stamp_ns * 1e-9:.3f} s"
                return found, f"{frame!r} is known {span}"
            if sample.parent in found:
                return found, f"the frames form a loop at {frame!r}"
            found[sample.parent] = from_quaternion(sample.translation, sample.xyzw) @ found[frame]
            frame = sample.parent
        return found, ""

    def _at(self, child: str, stamp_ns: int) -> _Sample | None:
        samples = self._samples[child]
        if child in self._static:
            return samples[0]
        if not samples[0].stamp_ns <= stamp_ns <= samples[-1].stamp_ns:
            return None
        place = _place(samples, stamp_ns)
        if samples[place].stamp_ns == stamp_ns:
            return samples[place]
        a, b = samples[place - 1 : place + 1]
        if a.parent != b.parent:
            return a
        ratio = (stamp_ns - a.stamp_ns) / (b.stamp_ns - a.stamp_ns)
        translation = (1 - ratio) * a.translation + ratio * b.translation
        return _Sample(stamp_ns, a.parent, translation, _slerp(a.xyzw, b.xyzw, ratio))


def _place(samples: list[_Sample], stamp_ns: int) -> int:
    return bisect_left(samples, stamp_ns, key=lambda sample: sample.stamp_ns)


def _slerp(a: np.ndarray, b: np.ndarray, ratio: float) -> np.ndarray:
    cosine = float(a @ b)
    angle = math.acos(min(abs(cosine), 1.0))
    if not angle:
        return a
    weight = math.copysign(math.sin(ratio * angle), cosine)  # the shorter way round
    return (math.sin((1 - ratio) * angle) * a + weight * b) / math.sin(angle)
