"""What happens to a frame, in order."""

import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter

from ..backends.job import Request
from ..errors import BackendError, CloudError
from ..memory.base import Memory
from ..memory.frame import Frame
from .dispatch import Dispatcher, Upload
from .jobs import Planner, Tasks
from .notices import OnceLog

_MAX_RERUNS = 2


class Steps:
    """One frame's run."""

    def __init__(
        self, frame: Frame, request: Request, planner: Planner, dispatcher: Dispatcher, log: OnceLog
    ) -> None:
        self._started = perf_counter()
        self._frame, self._planner, self._dispatcher, self._log = frame, planner, dispatcher, log
        self._tasks = planner.tasks(frame.wanted, request)
        self._upload: Upload | None = None
        self._released: set[str] = set()
        self._fallback = ""

    def run(self, memories: Iterable[Memory], fallbacks: Counter[str]) -> Iterator[Frame]:
        """Gives the frame whenever its `products` can go out, before the next step is awaited."""
        for memory in memories:
            self._call(memory, memory.predict)  # the odometry deskews by its latest twist
        self._make_outputs()  # one upload and one launch, for all outputs whose frame is known
        for memory in memories:  # the odometry, and then what builds on it
            if not memory.declared.moves_points:
                yield self._release()
            self._call(memory, memory.update)
            self._frame.poses.setdefault(memory.declared.gives, {})
            self._make_outputs()  # those that waited for its pose, from the same upload
        if self._upload and (fallback := self._fallback or self._dispatcher.device.lost):
            fallbacks[fallback] += 1
        yield self._release()

    def _call(self, memory: Memory, step: Callable[[Frame], None]) -> None:
        """An error costs this memory's part of the frame, and nothing else."""
        try:
            step(self._frame)
        except BackendError:
            raise
        except Exception as error:
            name, fault = memory.declared.name, as_cloud_error(error)
            self._frame.errors[name] = fault
            self._frame.warnings[f"{name} error"] = f"the {name} lost a frame: {fault}"
            self._frame.counts[f"{name}.errors"] = 1

    def _make_outputs(self) -> None:
        """Run the stages of each output that is still to be made, and has its pose."""
        frame = self._frame
        tasks = [task for task in self._tasks if task.output.is_due(frame)]
        if tasks:
            self._run_stages(tasks)
        for task in tasks:  # an adapting leaf may need a second and a third attempt
            reruns = _MAX_RERUNS
            while task.output.leaf.wants_rerun and reruns and task.output.name in frame.results:
                self._run_stages([task])
                reruns -= 1

    def _run_stages(self, tasks: Tasks) -> None:
        """Upload, prepare while the transfer finishes, run, and collect each output's result."""
        started, frame, dispatcher = perf_counter(), self._frame, self._dispatcher
        clouds = [scan.cloud for scan in frame.inputs.scans.values()]
        if not clouds[0].layout.fields:
            backend = dispatcher.device.backend
            for output, request in tasks:
                frame.results[output.name] = output.nothing(clouds[0], backend, request.indices)
            return
        self._upload = self._upload or dispatcher.upload(clouds)
        uploaded = perf_counter()
        job = self._planner.job(frame, tasks)
        prepared = perf_counter()
        backend, self._fallback = dispatcher.run(job, self._upload)
        for branch in job.branches:
            name = branch.branch.name
            result = self._planner.outputs[name].result(job, branch, backend, self._fallback)
            result.stats.upload_ms = (uploaded - started) * 1e3
            result.stats.prepare_ms = (prepared - uploaded) * 1e3
            frame.results[name], frame.jobs[name] = result, branch

    def _release(self) -> Frame:
        """Judge the results that are new, and put those that may go out among the products."""
        frame, total_ms = self._frame, (perf_counter() - self._started) * 1e3
        for name, result in frame.results.items():
            result.stats.total_ms = total_ms
            if name not in self._released:
                self._released.add(name)
                output = self._planner.outputs[name]
                output.release(result, frame)
                if result.stats.warnings:
                    self._log.warn(result.stats.warnings, output.prefix)
        return frame


def as_cloud_error(error: Exception) -> CloudError:
    """Any other exception is a mistake in the code, and is described by its place."""
    if isinstance(error, CloudError):
        return error.with_traceback(None)  # that would keep the clouds alive
    place = traceback.extract_tb(error.__traceback__)[-1]
    return CloudError(f"{error!r} in {place.name}, line {place.lineno}; please report it", "error")
