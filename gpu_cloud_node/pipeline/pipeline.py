"""The library's entry point. `stages/__init__.py` lists what happens to a cloud, in order."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ..backends.job import DEFAULT_OUTPUT, MAX_INPUTS, Request
from ..cloud import Cloud, Layout
from ..cloud.scan import Motion, Scan
from ..errors import BackendError, CloudError
from ..geometry import as_point
from ..settings import Settings
from ..stages.deskew.point_time import time_field
from .dispatch import Dispatcher
from .jobs import Inputs, Orders, Planner
from .notices import OnceLog
from .result import Result
from .tracking import Tracking

_MAX_RERUNS = 2


class Pipeline:
    """Runs clouds through the stages, on CUDA or NumPy, and makes each output.

    Construction compiles the kernels and allocates the workspace. One pipeline serves one thread
    at a time; pipelines share nothing. An unpickled one starts afresh with the same settings.
    """

    def __init__(self, settings: Mapping[str, Any] | None = None) -> None:
        self.settings = _as_settings(settings or {})
        self.fallbacks: Counter[str] = Counter()  # frames that ran on NumPy, by `Stats.fallback`
        self._planner = Planner(self.settings)
        self._dispatcher = Dispatcher(self.settings, self._planner.trial_job)
        self._layouts: list[Layout | None] = []
        self._log = OnceLog()
        self._closed = False
        self._tracking: Tracking | None = None
        self._configure_tracking()

    @property
    def backend(self) -> str:
        """`cuda` or `numpy`: where frames go now."""
        return "numpy" if self._dispatcher.cuda is None else "cuda"

    @property
    def backend_reason(self) -> str:
        """The GPU in use, or why there is none."""
        return self._dispatcher.reason

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Replace all the settings between frames. After a `BackendError` the old ones stay."""
        settings = _as_settings(settings)
        planner = Planner(settings, self._planner)
        self._settle()
        self._dispatcher.configure(settings, planner.trial_job)
        if settings["merge.inputs"] != self.settings["merge.inputs"]:
            self._layouts = []
        self.settings, self._planner, self._log = settings, planner, OnceLog()
        self._configure_tracking()

    def update(self, changes: Mapping[str, Any]) -> None:
        """Change the named settings, and keep the rest."""
        self.configure(self.settings.replace(changes))

    def process(
        self,
        cloud: Cloud,
        transform: Any = None,
        *,
        motion: Motion | None = None,
        body_from_sensor: Any = None,
        frames: Mapping[str, Any] | None = None,
        origin: Sequence[float] | None = None,
        own_frames: Mapping[str, Mapping[str, Any]] | None = None,
        ground: bool = True,
        wanted: Collection[str] | None = None,
        indices: bool = False,
        on_device: bool = False,
    ) -> Result:
        """Run one cloud. A `CloudError` names what is wrong with it, and costs only that cloud.

        Where some outputs can be made and others not, the errors are in `Result.errors`.

        transform: target_from_sensor, 4x4; it takes the place of a `fixed` one in the settings.
        motion: deskews the cloud. It describes a body on which the sensor sits at
            `body_from_sensor`; by default the body is the sensor.
        frames: frame_from_sensor for every other frame that a crop shape or an output names.
        origin: where the sensor is in the cloud's frame, if not at zero. Ranges count from it.
        own_frames: by named output, `frames` that it takes in place of `transform` and `frames`.
        ground: False skips packing `Result.ground`.
        wanted: which of `output`, `ground`, `<name>` and `<name>/ground` to make; None is all.
        indices: fill in `Result.indices` and `Result.inverse`.
        on_device: leave the results on the GPU, as CuPy arrays. On NumPy it changes nothing.
        """
        scan = self._checked(
            Scan(cloud, transform, motion, body_from_sensor, frames, origin, own_frames)
        )
        inputs = Inputs({0: scan}, (cloud.layout,), False)
        return self._run(inputs, wanted, Request(ground, indices, on_device))

    def merge(
        self,
        scans: Sequence[Scan | Cloud | None],
        *,
        ground: bool = True,
        wanted: Collection[str] | None = None,
        indices: bool = False,
        on_device: bool = False,
    ) -> Result:
        """Run several sensors' clouds as one, under the earliest stamp.

        Give each sensor the same place on every call, and None where its cloud is missing: the
        output's layout then stays as it was. Indices count through the given clouds in order.
        """
        given = {
            place: self._checked(scan if isinstance(scan, Scan) else Scan(scan))
            for place, scan in enumerate(scans)
            if scan is not None
        }
        if not given or len(scans) > MAX_INPUTS:
            raise CloudError(f"a merge takes 1 to {MAX_INPUTS} clouds", "settings")
        layouts = (self._layouts + [None] * len(scans))[: len(scans)]
        # Empty clouds are ignored when the stamp and the layout are chosen, unless all are empty.
        usable = {place: scan for place, scan in given.items() if len(scan.cloud)}
        usable = usable or {place: scan for place, scan in given.items() if scan.cloud.fields}
        for place, scan in usable.items():
            layouts[place] = scan.cloud.layout
        inputs = Inputs(usable or given, tuple(layouts), True)
        result = self._run(inputs, wanted, Request(ground, indices, on_device))
        self._layouts = layouts
        return result

    def reset_odometry(self) -> None:
        """The next frame starts at identity, with a new map."""
        if self._tracking is not None:
            self._tracking.reset()

    def empty(self, count: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        """An array to fill with points. With a GPU it is page-locked, which uploads fastest."""
        like = np.empty(count, dtype)  # costs nothing, as its pages are never touched
        if like.dtype.hasobject:
            raise TypeError(f"points are numbers, but {like.dtype} holds Python objects")
        return np.ndarray(like.shape, like.dtype, self._dispatcher.empty(like.nbytes))

    def prefetch(self, cloud: Cloud) -> None:
        """Start uploading a cloud that a later call will process. Its data must not change."""
        self._dispatcher.prefetch(self._checked(Scan(cloud)).cloud)

    def profile(self, cloud: Cloud, transform: Any = None, **more: Any) -> dict[str, float]:
        """Milliseconds in the upload and in each kernel, by CUDA events and without the graph."""
        if self._dispatcher.cuda is None:
            raise BackendError(f"profiling needs CUDA: {self.backend_reason}")
        if len(cloud) > self.settings["max_points"]:
            raise CloudError("the cloud exceeds the workspace; raise max_points", "overflow")
        errors: dict[str, CloudError] = {}
        inputs = Inputs({0: self._checked(Scan(cloud, transform, **more))}, (cloud.layout,), False)
        job = self._planner.job(inputs, self._planner.orders(None, Request()), errors)
        for error in errors.values():
            raise error
        self._settle()
        return self._dispatcher.cuda.profile(job)

    def close(self) -> None:
        """Free the workspace."""
        self._closed = True
        self._stop_tracking()
        self._dispatcher.device.why = self.backend_reason
        self._dispatcher.device.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings,)

    def _checked(self, scan: Scan) -> Scan:
        cloud = scan.cloud
        if not isinstance(cloud, Cloud):
            kind = type(cloud).__name__
            raise TypeError(f"expected a Cloud, not {kind}; use Cloud.from_numpy or Cloud.from_msg")
        if cloud.on_device and time_field(cloud.layout, self.settings):
            scan = scan._replace(cloud=cloud.to_host())  # the host has to read its point times
        return (
            scan if scan.origin is None else scan._replace(origin=as_point(scan.origin, "origin"))
        )

    def _configure_tracking(self) -> None:
        if not self._planner.tracks:
            self._stop_tracking()
        elif self._tracking is None:
            self._tracking = Tracking(self.settings, self._dispatcher)
        else:
            self._tracking.configure(self.settings)

    def _stop_tracking(self) -> None:
        tracking, self._tracking = self._tracking, None
        if tracking is not None:
            tracking.close()

    def _settle(self) -> None:
        if self._tracking is not None:
            self._tracking.settle()

    def _run(self, inputs: Inputs, wanted: Collection[str] | None, request: Request) -> Result:
        started = perf_counter()
        if self._closed:
            raise RuntimeError("the pipeline is closed")
        if wanted is not None:
            wanted = frozenset([wanted] if isinstance(wanted, str) else wanted)
        orders = self._planner.orders(wanted, request)
        errors: dict[str, CloudError] = {}
        if self._tracking is None:
            made = self._make(inputs, orders, errors)
        else:
            made = self._tracking.run(inputs, lambda each: self._make(each, orders, errors), errors)
        return self._deliver(made, errors, inputs, started)

    def _make(
        self, inputs: Inputs, orders: Orders, errors: dict[str, CloudError]
    ) -> dict[str, Result]:
        """An adapting leaf may need a second and a third attempt."""
        made = self._attempt(inputs, orders, errors)
        for order in orders:
            for _ in range(_MAX_RERUNS if order[0].leaf.wants_rerun else 0):
                if order[0].leaf.wants_rerun and order[0].name in made:
                    made.update(self._attempt(inputs, [order], errors))
        return made

    def _attempt(
        self, inputs: Inputs, orders: Orders, errors: dict[str, CloudError]
    ) -> dict[str, Result]:
        """Upload, prepare while the transfer finishes, run, and collect each output's result."""
        started = perf_counter()
        clouds = [scan.cloud for scan in inputs.scans.values()]
        if not orders or not clouds[0].layout.fields:
            return {o.name: o.nothing(clouds[0], self.backend, own.indices) for o, own in orders}
        upload = self._dispatcher.upload(clouds)
        uploaded = perf_counter()
        job = self._planner.job(inputs, orders, errors)
        prepared = perf_counter()
        backend, fallback = self._dispatcher.run(job, upload)

        made = {}
        for own in job.branches:
            name = own.branch.name
            made[name] = self._planner.outputs[name].result(job, own, backend, fallback)
            stats = made[name].stats
            stats.upload_ms = (uploaded - started) * 1e3
            stats.prepare_ms = (prepared - uploaded) * 1e3
        return made

    def _deliver(
        self, made: dict[str, Result], errors: dict[str, CloudError], inputs: Inputs, started: float
    ) -> Result:
        """The default output's result, with the others inside it."""
        outputs, fallback, total_ms = self._planner.outputs, "", (perf_counter() - started) * 1e3
        later = made[DEFAULT_OUTPUT].later if DEFAULT_OUTPUT in made else None
        for name, result in list(made.items()):
            stats = result.stats
            stats.total_ms, fallback = total_ms, stats.fallback
            if stats.warnings:
                self._log.warn(stats.warnings, "" if name == DEFAULT_OUTPUT else f"{name}: ")
            if refusal := outputs[name].refusal(stats):
                errors[name] = refusal
                del made[name]
        if fallback:
            self.fallbacks[fallback] += 1
        if errors and not made:
            raise errors.pop(next(name for name in outputs if name in errors))
        default = made.pop(DEFAULT_OUTPUT, None)
        if default is None:
            first = next(iter(inputs.scans.values())).cloud
            default = outputs[DEFAULT_OUTPUT].nothing(first, self.backend)
            default.scan = None  # a blank one would say that the space around is free
        default.outputs, default.errors, default.later = made, errors, later
        return default


def _as_settings(values: Mapping[str, Any]) -> Settings:
    return values if isinstance(values, Settings) else Settings.from_dict(values)
