"""The node's status on /diagnostics."""

from collections import deque
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from ...backends.job import DEFAULT_OUTPUT
from ...pipeline import Pipeline, Stats
from ..inputs.input import Input
from ..inputs.watch import Fault
from .health import FrameTimes, Health

_COUNTS = "frames lost stamp_gaps deskew_corrected deskew_uncorrected motion_rejected"
_REPORTS = 5  # rates are means over this many reports


class Diagnostics:
    def __init__(self, node: Node, health: Health) -> None:
        self._node, self._health = node, health
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._totals = deque([np.array([monotonic(), 0, 0, 0])], maxlen=_REPORTS + 1)

    def publish(
        self,
        state: str,
        pipeline: Pipeline | None,
        inputs: Sequence[Input],
        pending: int,
        failure: str = "",
    ) -> None:
        """`failure` is why a transition has failed, or why the process is about to exit."""
        health, counts = self._health, self._health.counts
        totals = monotonic(), counts["received"], counts["frames"], health.drops.total()
        self._totals.append(np.array(totals))
        seconds, received, frames, dropped = self._totals[-1] - self._totals[0]
        backend = pipeline.backend if pipeline else "none"
        level, message = DiagnosticStatus.OK, state
        if failure:
            level, message = DiagnosticStatus.ERROR, failure
        elif pipeline and state == "active":
            faults = list(self._faults(pipeline, inputs))
            message = " | ".join(fault.sentence for fault in faults) or f"running on {backend}"
            if faults:
                stopped = (dropped and not frames) or any(fault.dead for fault in faults)
                level = DiagnosticStatus.ERROR if stopped else DiagnosticStatus.WARN
        fallbacks = pipeline.fallbacks.items() if pipeline else ()
        values = {
            "state": state,
            "backend": backend,
            "backend_reason": pipeline.backend_reason if pipeline else "not configured",
            "transport": inputs[0].wire.mode if inputs else "none",
            "transport_reason": inputs[0].wire.reason if inputs else "not active",
            "received": counts["received"],
            "published": counts["published"],
            "dropped": health.drops.total(),
            "pending": pending,
            "rate_in_hz": received / seconds,
            "rate_out_hz": frames / seconds,
            **{name: counts[name] for name in _COUNTS.split()},
            **{f"dropped.{reason}": count for reason, count in health.drops.items()},
            **{f"fallbacks.{why}": count for why, count in fallbacks},
            **{name: count for name, count in counts.items() if name.startswith(health.groups)},
            **self._last_frames(),
            **health.status,
        }
        status = DiagnosticStatus(
            level=level,
            name=f"{full_name(self._node)[1:]}: pipeline",
            message=message,
            hardware_id=backend,
            values=[KeyValue(key=key, value=_text(value)) for key, value in values.items()],
        )
        msg = DiagnosticArray(status=[status])
        msg.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(msg)

    def _faults(self, pipeline: Pipeline, inputs: Sequence[Input]) -> Iterator[Fault]:
        last = self._health.last
        if last and last.fallback == "fault" and pipeline.backend != "cuda":
            yield Fault(f"{pipeline.backend_reason}; on NumPy now, restart the node to use the GPU")
        all_quiet = all(source.watch.quiet for source in inputs)
        for source in inputs:
            lossy = self._health.shows(f"lost {source.name}")
            yield from source.watch.faults(pipeline.settings, all_quiet, lossy, source.advice)
            if source.watch.explains_gaps:  # their own warning suspects the middleware
                self._health.retract(f"gap {source.name}")
        yield from map(Fault, self._health.problems())

    def _last_frames(self) -> dict[str, Any]:
        timings = self._health.timings
        if not timings:
            return {}
        median, worst = (
            FrameTimes(*row) for row in np.percentile(np.array(timings), (50, 99), axis=0)
        )
        values: dict[str, Any] = {
            "processing_p50_ms": median.processing_ms,
            "processing_p99_ms": worst.processing_ms,
            "latency_p50_ms": median.latency_ms,
            "latency_p99_ms": worst.latency_ms,
            "age_ms": timings[-1].age_ms,
        }
        for name, stats in self._health.outputs.items():
            prefix = "" if name == DEFAULT_OUTPUT else f"outputs.{name}."
            values.update((prefix + key, value) for key, value in _of_output(stats).items())
        return values


def _of_output(stats: Stats) -> dict[str, Any]:
    values = {
        "points_in": stats.points_in,
        "points_out": stats.points_out,
        "points_ground": stats.points_ground,
        **{f"points_dropped.{stage}": count for stage, count in stats.dropped.items() if count},
        "leaf_size": stats.leaf_size,
        "deskew": stats.deskew,
    }
    if stats.plane is not None:
        values["plane"] = (*stats.plane.normal, stats.plane.offset)
        values["plane_rms"] = stats.plane.rms
    if stats.sensor_height is not None:
        values["sensor_height"] = stats.sensor_height
    return values


def full_name(node: Node) -> str:
    return f"{node.get_namespace().rstrip('/')}/{node.get_name()}"


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_text, value))
    return f"{value:.5g}" if isinstance(value, float) else str(value)
