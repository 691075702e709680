"""A map on the device: one engine for the frames, and one for the search beside them."""

import copy
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np

from ...backends.device import Device
from ...matching.method import STILL, MovingPose
from .following import align
from .map import Map
from .method import Engine
from .numpy_engine import NumpyEngine
from .placing import Placer
from .view import Rows, look

_R = TypeVar("_R")


def start(work: Callable[[], _R], beside: bool) -> "Future[_R]":
    """Do the work now, or in a thread that does not hold up the program's exit."""
    future: Future[_R] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    if beside:
        threading.Thread(target=run, name="localization", daemon=True).start()
    else:
        run()
    return future


class Engines:
    def __init__(self, site: Map, device: Device, live: bool) -> None:
        device = copy.copy(device)  # another thread may change it
        self.gpu, self._live = device.gpu, live
        self._turn, self._closed = threading.Lock(), False  # the lock is on `_far`
        self._owner: Any = None  # of the last work
        if self.gpu is None:
            engines: list[Engine] = [NumpyEngine(site) for _ in range(1 + live)]
        else:
            engines = _on_gpu(site, device, 1 + live)
        self.near, self._far = engines[0], engines[-1]

    def start(self, work: Callable[[Engine], _R], owner: Any) -> "Future[_R]":
        """The work ends soon once its owner is `cancelled`."""

        def run() -> _R:
            with self._turn:
                if self._closed:
                    raise RuntimeError("the map has left the device")
                return work(self._far)

        self._owner = owner
        return start(run, self._live)

    def close(self) -> None:
        if self._owner is not None:
            self._owner.cancelled = True
        if self.gpu is not None:
            with self._turn:
                self._closed = True
                for engine in {self.near, self._far}:
                    engine.close()


def _on_gpu(site: Map, device: Device, count: int) -> list[Engine]:
    from ...backends.cuda.memory import never_collect
    from .cuda_engine import CudaEngine, DeviceMap

    engines: list[Engine] = []
    try:
        shared = DeviceMap(site, device)
        engines.extend(CudaEngine(shared, device) for _ in range(count))
        return list(map(_warmed_up, engines))
    except device.faults as error:
        never_collect(error)  # its traceback holds what has been made so far
        raise


def _warmed_up(engine: Engine) -> Engine:
    """With its graphs captured, which would hold up the first frames."""
    pose = np.eye(4)
    rows = Rows(np.ones((1, 4), np.float32), None, MovingPose(pose, STILL))
    placer = Placer(engine, look(engine, rows), pose[2, :3])
    align(engine, rows, pose)
    placer.rough([pose])
    placer.rough([pose, pose])
    return engine
