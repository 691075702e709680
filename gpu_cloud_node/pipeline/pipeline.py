"""The library's entry point. `steps.py` shows what happens to a frame, in order."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..backends.job import DEFAULT_OUTPUT, MAX_INPUTS, Inputs, Request
from ..cloud import Cloud, Layout
from ..cloud.scan import Feed, Motion, Scan
from ..errors import BackendError, CloudError, SettingsError
from ..formats.products import Product
from ..geometry import as_point
from ..memory.base import Memory
from ..memory.frame import Frame
from ..memory.localization import MapLocalization
from ..memory.odometry import LidarOdometry, Odometry
from ..motion.imu import ImuTrack
from ..settings import Settings
from ..stages.deskew.point_time import time_field
from .dispatch import Dispatcher
from .jobs import Planner
from .notices import OnceLog
from .result import Result
from .steps import Steps


class Pipeline:
    """Runs clouds through the stages, on CUDA or NumPy, and makes each output.

    Construction compiles the kernels and allocates the workspace. One pipeline serves one thread
    at a time; pipelines share nothing. An unpickled one starts afresh with the same settings.
    If it is `live`, long work such as loading a map goes on beside the frames.
    """

    def __init__(self, settings: Mapping[str, Any] | None = None, *, live: bool = False) -> None:
        self.settings = _as_settings(settings or {})
        self.fallbacks: Counter[str] = Counter()  # frames that ran on NumPy, by `Stats.fallback`
        self._planner = Planner(self.settings)
        self._dispatcher = Dispatcher(self.settings, self._planner.trial_job)
        self._layouts: list[Layout | None] = []
        self._log = OnceLog()
        self._live, self._closed = live, False
        self.memories: dict[str, Memory] = {}  # by name, in the order that they run
        with ExitStack() as undo:
            undo.callback(self.close)
            self.memories = self._memories_for(self.settings, undo)
            undo.pop_all()

    @property
    def backend(self) -> str:
        """`cuda` or `numpy`: where frames go now."""
        return self._dispatcher.device.backend

    @property
    def backend_reason(self) -> str:
        """The GPU in use, or why there is none."""
        return self._dispatcher.reason

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Replace all the settings between frames. After an error the old ones stay."""
        settings = _as_settings(settings)
        planner = Planner(settings, self._planner)
        with ExitStack() as undo:
            memories = self._memories_for(settings, undo)
            self._dispatcher.configure(settings, planner.trial_job)
            undo.pop_all()
        for name, memory in self.memories.items():
            if memories.get(name) is memory:
                memory.configure(settings.memories[name])
            else:
                memory.close()
        if settings["merge.inputs"] != self.settings["merge.inputs"]:
            self._layouts = []
        self.settings, self._planner, self._log = settings, planner, OnceLog()
        self.memories = memories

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
        imu: ImuTrack | None = None,
        feeds: Mapping[str, Feed] | None = None,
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
            `body_from_sensor`; by default the body is the sensor. It is also the wheels' aid.
        imu: the odometry's `imu` aid. Under `deskew.source: imu` it stands in for `motion`.
        feeds: by aid, a source of samples in place of `imu` and `motion`, as the node has them.
        frames: frame_from_sensor for every other frame that a crop shape or an output names.
        origin: where the sensor is in the cloud's frame, if not at zero. Ranges count from it.
        own_frames: by named output, `frames` that it takes in place of `transform` and `frames`.
        ground: False skips packing `Result.ground`.
        wanted: which of `output`, `ground`, `<name>` and `<name>/ground` to make; None is all.
        indices: fill in `Result.indices` and `Result.inverse`.
        on_device: leave the results on the GPU, as CuPy arrays. On NumPy it changes nothing.
        """
        scan = Scan(
            cloud, transform, motion, body_from_sensor, frames, origin, own_frames, imu, feeds
        )
        *_, frame = self.steps(scan, wanted, ground, indices, on_device)
        return self.result(frame)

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
        *_, frame = self.steps(list(scans), wanted, ground, indices, on_device)
        return self.result(frame)

    def steps(
        self,
        scans: Scan | Sequence[Scan | Cloud | None],
        wanted: Collection[str] | None = None,
        ground: bool = True,
        indices: bool = False,
        on_device: bool = False,
    ) -> Iterator[Frame]:
        """Run a scan, or a list to merge, and give the frame whenever it has more `products`.

        The clouds come before the pose is awaited. `result` takes the frame at the end.
        """
        if self._closed:
            raise RuntimeError("the pipeline is closed")
        names = [wanted] if isinstance(wanted, str) else wanted
        topics = None if names is None else frozenset(names)
        if isinstance(scans, Scan):
            inputs = Inputs({0: self._checked(scans)}, (scans.cloud.layout,), False)
        else:
            inputs = self._merged(scans)
        frame, request = Frame(inputs, topics), Request(ground, indices, on_device)
        steps = Steps(frame, request, self._planner, self._dispatcher, self._log)
        yield from steps.run(self.memories.values(), self.fallbacks)
        if frame.warnings and not self._live:  # the node logs them at its own pace
            self._log.warn(frame.warnings.values())
        if inputs.merged and (frame.made or not frame.errors):
            self._layouts = list(inputs.layouts)

    def result(self, frame: Frame) -> Result:
        """The default output's result, with the others inside it.

        Raises the first output's `CloudError` if all have failed.
        """
        made, outputs = frame.made, self._planner.outputs
        for name in () if made else outputs:
            if name in frame.errors:
                raise frame.errors.pop(name)
        result = made.pop(DEFAULT_OUTPUT, None)
        if result is None:
            first = next(iter(frame.inputs.scans.values())).cloud
            result = outputs[DEFAULT_OUTPUT].nothing(first, self.backend)
            result.scan = None  # a blank one would say that the space around is free
        result.outputs, result.errors, result.odometry = made, frame.errors, frame.odometry
        result.localization = frame.localization
        return result

    def odometry_at(
        self,
        stamp_ns: int,
        *,
        imu: ImuTrack | None = None,
        motion: Motion | None = None,
        body_from_sensor: Any = None,
    ) -> Odometry | None:
        """The last sweep's odometry, carried on to this time. None if no aid covers it."""
        memory = self.memories.get("odometry")
        if not isinstance(memory, LidarOdometry):
            return None
        return memory.at(stamp_ns, self._on_lidar_clock(imu), motion, body_from_sensor)

    def carry(self) -> list[tuple[Product, Any]]:
        """Between frames: what the memories make of the newest samples of `Scan.feeds`."""
        return [product for memory in self.memories.values() for product in memory.carry()]

    def reset_odometry(self) -> None:
        """The next frame starts at identity, with a new map."""
        if "odometry" in self.memories:
            self.memories["odometry"].reset()

    def set_pose(self, map_from_output: Any) -> None:
        """A guess at the next cloud's pose in `localization.map`: 4x4, within 2 m and 30°.

        A height of 0 is no height. With None, the whole map is searched.
        """
        memory = self.memories.get("localization")
        if not isinstance(memory, MapLocalization):
            raise SettingsError("a pose needs a map; set localization.map")
        if map_from_output is None:
            memory.reset()
        else:
            memory.set_pose(map_from_output)

    def reset(self) -> None:
        """Every memory forgets."""
        for memory in self.memories.values():
            memory.reset()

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
        scan = self._checked(Scan(cloud, transform, **more))
        frame = Frame(Inputs({0: scan}, (cloud.layout,), False), None)
        job = self._planner.job(frame, self._planner.tasks(None, Request()))
        for error in frame.errors.values():
            raise error
        return self._dispatcher.cuda.profile(job)

    def close(self) -> None:
        """Free the workspace."""
        self._closed = True
        for memory in self.memories.values():
            memory.close()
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
        if scan.imu is not None:
            scan = scan._replace(imu=self._on_lidar_clock(scan.imu))
            if scan.motion is None and self.settings["deskew.source"] == "imu":
                scan = scan._replace(motion=scan.imu, body_from_sensor=None)
        return (
            scan if scan.origin is None else scan._replace(origin=as_point(scan.origin, "origin"))
        )

    def _on_lidar_clock(self, imu: ImuTrack | None) -> ImuTrack | None:
        if not isinstance(imu, ImuTrack | None):
            raise TypeError(f"imu has to be an ImuTrack, not {type(imu).__name__}")
        offset = self.settings["odometry.imu_time_offset"]
        return imu.shifted(offset) if imu and offset else imu

    def _merged(self, scans: Sequence[Scan | Cloud | None]) -> Inputs:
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
        return Inputs(usable or given, tuple(layouts), True)

    def _memories_for(self, settings: Settings, undo: ExitStack) -> dict[str, Memory]:
        """Those that can stay, and new ones, which `undo` closes."""
        memories = {}
        for name, declared in settings.memories.items():
            memory, keys = self.memories.get(name), declared.kind.RENEWED_BY
            if type(memory) is not declared.kind or any(
                memory.declared.settings[key] != declared.settings[key] for key in keys
            ):
                memory = declared.kind(declared, self._dispatcher.device, self._live)
                undo.callback(memory.close)
            else:
                memory.prepare(declared)
            memories[name] = memory
        return memories


def _as_settings(values: Mapping[str, Any]) -> Settings:
    return values if isinstance(values, Settings) else Settings.from_dict(values)
