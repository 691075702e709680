"""The robot's pose in a given map. This is its part in a frame; `localizer.py` finds poses."""

from collections.abc import Iterable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ...backends.device import Device
from ...backends.job import DEFAULT_OUTPUT
from ...backends.stage import Values
from ...errors import CloudError
from ...formats.products import Link, Product
from ...geometry import IDENTITY, as_matrix, from_quaternion, from_rpy
from ...geometry import poses as se3
from ...matching.method import STILL, DevicePoints, MovingPose
from ...stages.sample import Samples
from ..base import Call, Declaration, Memory
from ..frame import Frame
from ..odometry.mounts import Mounts
from ..odometry.odometry import Odometry
from . import parameters
from .loading import Loading
from .localization import UNKNOWN, Localization, covariance_of
from .localizer import Localizer
from .reckoning import Fix
from .view import Rows

POSES = Product("lidar_pose", "pose", "localization")
LINKS = Product("/tf", "transform", "localization", optional=True)
_GUESSES = Call("initialpose", "geometry_msgs/msg/PoseWithCovarianceStamped", "take_guess")
_SEARCHES = Call("reinitialize_global_localization", "std_srvs/srv/Empty", "reset")
_OPTICAL_UP = np.array([0.0, -1.0, 0.0])
_NOTHING_FITS = "no place in the map fits the cloud"
_SEVERAL_FIT = "several places fit; move on, or give a pose"
_MIRRORED = "the cloud's mirror image fits the map better; is one of the map's axes flipped?"


class _Request(NamedTuple):
    pose: np.ndarray | None  # to start from; None searches the whole map
    of_base: bool = False  # or else of the output's frame
    waited: np.ndarray | None = None  # the sensor's motion since, while the map was loading


class MapLocalization(Memory):
    PARAMETERS = parameters.PARAMETERS
    COUNTS = {
        "localization.tracking": "poses in the map",
        "localization.searching": "frames with no pose in the map yet",
        "localization.lost": "frames in which the pose in the map was lost",
        "localization.searches": "searches of the map",
    }
    check = staticmethod(parameters.check)

    @classmethod
    def declare(cls, output: str, values: Values) -> Declaration | None:
        if output != DEFAULT_OUTPUT or not values["localization.map"]:
            return None
        return Declaration(
            cls,
            "localization",
            output,
            values,
            products=(POSES, LINKS) if values["localization.publish_tf"] else (POSES,),
            samples=True,
            frames={} if values["odometry.publish_tf"] else {values["odometry.frame"]: True},
            feeds=(_GUESSES,),
            services=(_SEARCHES,),
        )

    def __init__(self, declared: Declaration, device: Device, live: bool) -> None:
        super().__init__(declared, device, live)
        self._site: Loading | None = None  # the map in use
        self._localizer: Localizer | None = None
        self._next: Loading | None = None  # takes its place once it has loaded
        self._offered: Loading | None = None  # by `prepare`
        self._name = self._failure = ""
        self._request: _Request | None = None
        self._last: Fix | None = None
        self._link: np.ndarray | None = None  # map_from_odom
        self._has_other_odometry = False
        self.prepare(declared)
        self.configure(declared)

    def prepare(self, declared: Declaration) -> None:
        if (name := declared.settings["localization.map"]) != self._name:
            _close([self._offered])
            self._offered = Loading(name, self.device, self.live)

    def configure(self, declared: Declaration) -> None:
        guess, name = (declared.settings[f"localization.{key}"] for key in ("initial_pose", "map"))
        is_first = not self._name
        if name != self._name:
            _close([self._next])
            self._next, self._offered, self._name, self._failure = self._offered, None, name, ""
        if guess and (is_first or guess != self.declared.settings["localization.initial_pose"]):
            self._request = _Request(from_rpy((*guess[:2], 0), (0, 0, guess[2])), True)
        if declared.frames != self.declared.frames:
            self._has_other_odometry = False
        self.declared = declared

    def set_pose(self, pose: Any, of_base: bool = False) -> None:
        matrix = as_matrix(pose, "the pose").copy()
        rotation = matrix[:3, :3]
        if (
            not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02)
            or np.linalg.det(rotation) < 0
        ):
            raise CloudError("the pose must be a rotation and a translation", "transform")
        self._request = _Request(se3.tidy(se3.tidy(matrix)), of_base)

    def take_guess(self, msg: Any) -> None:
        frame, pose = self.declared.settings["localization.frame"], msg.pose.pose
        if msg.header.frame_id.lstrip("/") not in ("", frame):
            raise CloudError(f"its frame is {msg.header.frame_id!r}, not the map's, {frame!r}")
        position = [getattr(pose.position, axis) for axis in "xyz"]
        turn = [getattr(pose.orientation, axis) for axis in "xyzw"]
        self.set_pose(from_quaternion(position, turn), of_base=True)

    def reset(self) -> str:
        self._request = _Request(None)
        return "the whole map is searched"

    def close(self) -> None:
        _close([self._offered, self._next, self._site])

    def update(self, frame: Frame) -> None:
        started, odometry, job = perf_counter(), frame.odometry, frame.jobs.get(DEFAULT_OUTPUT)
        if odometry is None or job is None:
            return
        mounts = Mounts(frame.inputs, self.declared.settings)
        # Poses are kept of a frame that has the output's axes and lies at the sensor.
        to_sensor = se3.shift(_origin(frame, mounts))
        other = self._other_odometry(frame, mounts)
        poses = odometry.pose @ to_sensor, None if other is None else other @ to_sensor
        fix = Fix(odometry, *poses, _has_wheels(frame, self.declared.settings))
        step, self._last = (
            fix.step_since(self._last, self.declared.settings["odometry.max_gap"]),
            fix,
        )
        if request := self._request:
            waited = IDENTITY if request.waited is None else request.waited @ step.pose
            self._request = request._replace(waited=waited)
        self._take_next_map()
        if self._localizer is not None:
            self._localizer.carry(step)
        localizer = None if self._next else self._localizer
        if self._site and localizer:
            self._take_request(self._site, localizer, mounts, to_sensor)
            samples, searches = job.outcome.for_memory["samples"], localizer.searches
            self.device.run(lambda: self._correct(samples, fix, mounts, to_sensor))
            frame.counts["localization.searches"] = localizer.searches - searches
        frame.localization = found = self._found(odometry, localizer, to_sensor)
        if localizer:
            self._give_pose(frame, found, mounts, other)
        self._report(frame, found, (perf_counter() - started) * 1e3)

    def _other_odometry(self, frame: Frame, mounts: Mounts) -> np.ndarray | None:
        """odom_from_output, where another node sends the odometry's frame."""
        for name in self.declared.frames:
            if name == mounts.frame_id:
                return IDENTITY
            for place, scan in frame.inputs.scans.items():
                if scan.frames and name in scan.frames:
                    odom_from_sensor = as_matrix(scan.frames[name], f"the transform to {name!r}")
                    return odom_from_sensor @ se3.inverse(mounts.output_from_sensor[place])
        return None

    def _take_next_map(self) -> None:
        site = self._next
        if site is None or not site.is_done:
            return
        self._next, self._failure = None, site.failure
        if site.failure:
            site.close()
        else:
            _close([self._site])
            self._site, self._localizer, self._link = site, Localizer(), None

    def _take_request(
        self, site: Loading, localizer: Localizer, mounts: Mounts, to_sensor: np.ndarray
    ) -> None:
        if self._request is None:
            return
        pose, of_base, waited = self._request
        if pose is None:
            localizer.restart(None)
        else:
            pose_from_output = _base_from_output(mounts) if of_base else IDENTITY
            mount = pose_from_output @ to_sensor @ (IDENTITY if waited is None else waited)
            has_height = bool(pose[2, 3])  # RViz gives a height of 0
            localizer.restart(se3.shift(-site.map.centre) @ pose, mount, has_height)
        self._request = self._link = None

    def _correct(self, samples: Samples, fix: Fix, mounts: Mounts, to_sensor: np.ndarray) -> None:
        assert self._site and self._localizer
        engines, settings = self._site.engines.state, self.declared.settings
        twist = STILL if samples.deskewed else fix.odometry.twist.take(se3.ROS_ORDER)
        middle = (samples.start + samples.end) / 2
        motion = MovingPose(se3.inverse(to_sensor) @ se3.exp(twist * middle), twist)
        is_there = samples.address and engines.gpu is not None
        on_device = DevicePoints(samples.address, len(samples.rows)) if is_there else None
        if "imu" in settings["odometry.aids"]:
            up = fix.ours[2, :3]
        elif "optical" in mounts.base:
            up = _OPTICAL_UP
        else:
            up = (_base_from_output(mounts) if fix.other is None else fix.other)[2, :3]
        rows = Rows(samples.rows, on_device, motion)
        self._localizer.correct(engines, rows, up, settings["localization.min_fit"])

    def _found(
        self, odometry: Odometry, localizer: Localizer | None, to_sensor: np.ndarray
    ) -> Localization:
        names = odometry.stamp_ns, odometry.frame_id, self.declared.settings["localization.frame"]
        pose, covariance = np.eye(4), UNKNOWN.copy()
        if not (self._site and localizer):
            return Localization(*names, "searching", pose, covariance)
        if localizer.pose is not None:
            pose = localizer.pose @ se3.inverse(to_sensor)
            pose[:3, 3] += self._site.map.centre
        if localizer.state == "tracking" and localizer.verdict:
            covariance = covariance_of(localizer.verdict, localizer.doubt)
        return Localization(
            *names, localizer.state, pose, covariance, localizer.fit, localizer.places
        )

    def _give_pose(
        self, frame: Frame, found: Localization, mounts: Mounts, other: np.ndarray | None
    ) -> None:
        """Off the map, the last correction goes on being sent. After a kidnapping none is."""
        assert self._localizer
        settings = self.declared.settings
        self._has_other_odometry |= other is not None
        if found.state == "tracking" and (odometry := frame.base_odometry):
            base = found
            if odometry.frame_id != found.frame_id:
                base = found.of_frame(se3.inverse(mounts.base_from_output()), odometry.frame_id)
            frame.base_localization = base
            frame.products.append((POSES, base))
            if other is not None:
                self._link = found.pose @ se3.inverse(other)
            elif not self._has_other_odometry:
                self._link = base.pose @ se3.inverse(odometry.pose)
            else:
                self._link = None
                frame.warnings["localization odom"] = (
                    f"{found.fixed_frame} is not sent on /tf, as TF lacks "
                    f"{settings['odometry.frame']!r} at the cloud's stamp"
                )
        elif not self._localizer.is_believed:
            self._link = None
        if self._link is not None and LINKS in self.declared.products:
            stamp_ns = found.stamp_ns + round(settings["localization.transform_tolerance"] * 1e9)
            link = Link(found.fixed_frame, settings["odometry.frame"], stamp_ns, self._link)
            frame.products.append((LINKS, link))

    def _report(self, frame: Frame, found: Localization, milliseconds: float) -> None:
        frame.counts[f"localization.{found.state}"] = 1
        status = {"state": found.state, "fit": found.fit, "places": found.places}
        status |= {"map": self._site.name if self._site else "", "ms": milliseconds}
        frame.status.update((f"localization.{key}", value) for key, value in status.items())
        if self._failure:
            kept = f"; {self._site.name} stays in use" if self._site else ""
            frame.warnings["localization map"] = self._failure + kept
        if found.state != "tracking" and (self._site or self._next):
            frame.warnings["localization"] = (
                f"the localization is {found.state}: {self._why(found)}"
            )

    def _why(self, found: Localization) -> str:
        if self._next or not self._localizer:
            return "the map is loading"
        if self._localizer.hypotheses.is_mirrored:
            return _MIRRORED
        if found.fit < self.declared.settings["localization.min_fit"]:
            return _NOTHING_FITS if self._localizer.has_searched else "a search has begun"
        return _SEVERAL_FIT if found.places > 1 else "a place fits, and is being checked"


def _has_wheels(frame: Frame, settings: Values) -> bool:
    """Whether an aid has measured this step's length."""
    if aids := settings["odometry.aids"]:
        return any(aid != "imu" and not frame.counts.get(f"odometry.{aid}_unused") for aid in aids)
    motions = (scan.motion for scan in frame.inputs.scans.values() if scan.motion is not None)
    travels = any(not getattr(motion, "only_turns", False) for motion in motions)
    return travels and settings["deskew.source"] not in ("imu", "lidar")


def _origin(frame: Frame, mounts: Mounts) -> np.ndarray:
    """Where the sensors lie in the output's frame, on average."""
    scans, found = frame.inputs.scans, np.zeros(4)
    for place, mount in mounts.output_from_sensor.items():
        found += mount @ (*(scans[place].origin or (0, 0, 0)), 1)
    return found[:3] / found[3]


def _base_from_output(mounts: Mounts) -> np.ndarray:
    """The odometry reports a base that TF lacks."""
    try:
        return mounts.base_from_output()
    except CloudError:
        return IDENTITY


def _close(sites: Iterable[Loading | None]) -> None:
    for site in filter(None, sites):
        site.close()
