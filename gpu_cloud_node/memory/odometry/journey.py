"""All that the odometry knows since its last reset, apart from the tracker."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...backends.stage import Values
from ...cloud.scan import Feed
from ...errors import CloudError
from ...geometry import IDENTITY, as_matrix, poses
from ...geometry.poses import ROS_ORDER
from ..frame import Frame
from .aids import Forecast, Guide, Times
from .mounts import Mounts
from .odometry import Odometry, axes, forward_axis, upright
from .placement import Placement
from .sweep import SampledSweep, State, between

_LEVEL = math.radians(3.0)  # a planar sensor that the IMU finds within this of level is level
_SPEED_CHANGE = 2.0  # m/s², the deviation of an acceleration that no aid has measured
_TWIST_SPAN = 0.01  # s before a pose between sweeps, over which its twist is taken
_LONGEST_COAST = 0.3  # s from a sweep's middle, within which it can place a camera's image


class Journey:
    def __init__(self, settings: Values) -> None:
        self.state: State | None = None  # of the last sweep
        self.feeds: Mapping[str, Feed] = {}  # as of the last cloud, like `mount`
        self.mount = IDENTITY  # output_from_sensor of the sensor that the feeds are given for
        self.has_base = False  # whether the last sweep could give the base's pose
        self._tracked: Odometry | None = None  # the tracker's, of the last sweep
        self._placement: Placement | None = None
        self._body = IDENTITY  # body_from_output of the frame that is placed
        self._base: str | None = None  # the name of that frame, if it is odometry.base_frame
        self._joint = np.zeros(6)  # the twist of the output frame on the base, in ROS's order
        self._settings, self._guide = settings, Guide(settings["odometry.aids"])

    def configure(self, settings: Values) -> None:
        if settings["odometry.aids"] != self._guide.declared:
            self._guide = Guide(settings["odometry.aids"])
        if any(
            settings[key] != self._settings[key]
            for key in ("odometry.base_frame", "odometry.planar")
        ):
            self._placement = None
        self._settings = settings

    def forecast(self, sweep: SampledSweep) -> Forecast | None:
        """What the aids say of the way to this sweep, and through it."""
        if not self.feeds:
            return None
        anchor_ns = sweep.middle_ns if self.state is None else self.state.sweep.middle_ns
        seconds = (sweep.middle_ns - anchor_ns) * 1e-9
        times = Times.of(anchor_ns, sweep.knots - sweep.middle + seconds, seconds)
        return self._guide.forecast(self.feeds, self.mount, times, self.state, self._max_gap)

    def advance(self, frame: Frame, state: State, tracked: Odometry) -> None:
        self._guide.learn(frame, self.state, state)
        self.state, self._tracked = state, tracked

    def place(self, frame: Frame, mounts: Mounts, seconds: float) -> None:
        """Sets the frame's odometries. `seconds` have passed since the last sweep."""
        assert self.state and self._tracked
        base, body, self.has_base = None, self._body, True
        if mounts.base != mounts.frame_id:
            try:
                base, body = mounts.base, mounts.base_from_output()
            except CloudError as error:
                frame.counts["odometry.dropped"] = 1
                frame.warnings["odometry base"] = f"no pose for odometry.base_frame: {error}"
                base, self.has_base = self._base, False  # a joint stays where it was last seen
        if self._placement is None or base != self._base:
            body = self._unnamed_body() if base is None else body
            self._placement = Placement(body, self._settings["odometry.planar"])
        elif base is not None and seconds > 0:
            self._joint = between(self._body, body).take(ROS_ORDER) / seconds
        self._base, self._body = base, body
        if "imu" in self._guide.declared:
            pivot = (self.state.pose @ poses.inverse(body))[:3, 3]
            self._placement.level(self._guide.up, pivot, self.state.time)

        frame.odometry, placed = self._placed(self._tracked)
        frame.base_odometry = placed if self.has_base else None
        if self._placement.off_plane:
            frame.warnings["odometry plane"] = (
                f"odometry.planar is true, but the base has tilted by "
                f"{math.degrees(self._placement.off_plane):.0f}°; set odometry.base_frame to a "
                f"frame whose z is up, or turn that off"
            )

    def fixed_from_output(self, base: Odometry) -> np.ndarray:
        return base.pose if self._base is None else base.pose @ self._body

    def carry(
        self, feeds: Mapping[str, Feed], stamps_ns: list[int]
    ) -> list[tuple[Odometry, Odometry]]:
        """The output's and the base's odometry at rising stamps. Empty if no aid reaches them."""
        state, tracked = self.state, self._tracked
        if state is None or tracked is None or self._placement is None or not state.timely:
            return []
        if not state.time and state.sweep.middle and np.isnan(state.course.measured).any():
            return []  # the first sweep's middle is not known before its velocity is
        ends = np.array([(stamp_ns - state.sweep.middle_ns) * 1e-9 for stamp_ns in stamps_ns])
        times = Times.of(state.sweep.middle_ns, np.append(ends - _TWIST_SPAN, ends), ends[-1])
        forecast = self._guide.forecast(feeds, self.mount, times, state, self._max_gap, False)
        if forecast is None:
            return []
        before, path = np.split(forecast.coasting(state.twist), 2)
        spread = np.minimum(
            forecast.deviation, _SPEED_CHANGE * ends[-1] ** 2 + 0.05 * abs(ends[-1]) + 1e-3
        )
        spread[:3] = forecast.deviation[:3]
        covariance = (state.covariance + np.diag(spread**2))[np.ix_(ROS_ORDER, ROS_ORDER)]
        found = []
        for stamp_ns, earlier, step in zip(stamps_ns, before, path):
            pose, twist = state.pose @ step, between(earlier, step).take(ROS_ORDER) / _TWIST_SPAN
            turned = axes(pose) @ covariance @ axes(pose).T
            odometry = replace(
                tracked, stamp_ns=stamp_ns, pose=pose, twist=twist, covariance=turned
            )
            found.append(self._placed(odometry))
        return found

    def coast(self, stamp_ns: int, frame_id: str) -> Odometry | None:
        """The base's odometry soon after the last sweep, by the aids or else by its twist."""
        state, tracked = self.state, self._tracked
        if not (state and tracked and self.has_base and self._placement):
            return None
        seconds = (stamp_ns - state.sweep.middle_ns) * 1e-9
        if frame_id != tracked.frame_id or abs(seconds) > _LONGEST_COAST:
            return None
        if self.feeds and (carried := self.carry(self.feeds, [stamp_ns])):
            return carried[0][1]
        if not state.time:  # the first sweep shows no speed
            return None
        pose = state.pose @ state.offset(seconds)
        return self._placed(replace(tracked, stamp_ns=stamp_ns, pose=pose))[1]

    @property
    def _max_gap(self) -> float:
        return float(self._settings["deskew.max_gap"])

    def _placed(self, tracked: Odometry) -> tuple[Odometry, Odometry]:
        """The odometry of the output frame, and that of the base."""
        placement, body = self._placement, self._body
        assert placement is not None
        if self._base is None and placement.is_plain:
            return tracked, tracked
        placed = placement.of_body(tracked, body, self._base or "")
        output = (
            tracked if placement.is_plain else placement.of_output(placed, body, tracked.frame_id)
        )
        if self._base is None:
            return output, output
        if self._joint.any():
            still = replace(tracked, twist=tracked.twist - self._joint)
            placed = placement.of_body(still, body, self._base)
        return output, placed

    def _unnamed_body(self) -> np.ndarray:
        """With no base frame, a plane is the wheels', or else level by the IMU, or the output's."""
        if not self._settings["odometry.planar"]:
            return IDENTITY
        for name, feed in self.feeds.items():
            if name != "imu" and feed.body_from_sensor is not None:
                return as_matrix(feed.body_from_sensor, "body_from_sensor") @ poses.inverse(
                    self.mount
                )
        found = self._guide.up
        if found is None or found[0][2] > math.cos(_LEVEL) or self.feeds.keys() - {"imu"}:
            return IDENTITY
        return upright(found[0], forward_axis(found[0]))
