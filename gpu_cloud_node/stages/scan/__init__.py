"""Makes a LaserScan of the points that are not ground, as pointcloud_to_laserscan does."""

import ctypes
from collections.abc import Iterator
from math import inf, pi

import numpy as np

from ...backends.arithmetic import rounded
from ...backends.cuda.graph import Graph
from ...backends.job import BranchJob, Context, Job, Outcome, sensor_positions
from ...backends.numpy.points import Points
from ...backends.stage import CloudStage, Values
from ...cloud.layout import FLOAT32
from ...errors import SettingsError
from ...parameter import FAR, check_order, choice
from ...parameter import Parameter as P
from ..crop.bearing import SLACK, TURN, bearing
from .beams import CLEARING_RANGE_MAX, Beams
from .blocked import CLOSE, CLOSE_TWICE, CONSTANTS, MASKED, UNDER_RANGE_MIN, floor_z, plane_ranges

MAX_BEAMS = 40_000  # a beam adds 12 bytes to each frame's upload
_LONGEST = float(np.finfo(np.float32).max)
_LEVEL_FRAME = "set transform.target_frame to a frame with z up, such as base_link"


class Scanner(CloudStage):
    NAME = "scan"
    DROPS = {"scan": "outside the scan"}
    COUNTERS = ("too_close",)  # beams, not points
    CONSTANTS = CONSTANTS
    OUTPUT_TYPES = ("scan",)
    # fmt: off
    PARAMETERS = (
        choice("output.type", "cloud scan grid",
               "A PointCloud2; a LaserScan of the points that are not ground; or an OccupancyGrid "
               "that remembers them. The last two use no voxels."),
        P("scan.min_height", "float", -inf,
          "The lowest point that counts, in metres: z in the output frame or, with a ground mode, "
          "above the ground."),
        P("scan.max_height", "float", inf, "The highest point that counts, likewise."),
        P("scan.angle_min", "float", -pi, "The first beam's angle about z, in radians.", -7, 7),
        P("scan.angle_max", "float", pi, "No beam lies beyond this angle, in radians.", -7, 7),
        P("scan.angle_increment", "float", pi / 180, "Radians from beam to beam.", 1e-6, 7),
        P("scan.range_min", "float", 0.0,
          "Least distance from the output frame's z axis, in metres.", 0, FAR),
        P("scan.range_max", "float", inf,
          "Greatest distance from that axis, in metres. With no limit, the message says "
          "`filter.max_range`, or 1000 at most, since Nav2 cannot clear to infinity.", 0),
        P("scan.use_inf", "bool", True,
          "A beam with no point is +inf; false makes it `scan.range_max` + `scan.inf_epsilon`, "
          "and a blocked one `scan.range_min` - `scan.inf_epsilon`."),
        P("scan.inf_epsilon", "float", 1.0, "For `scan.use_inf: false`, in metres.", 0, FAR),
    )
    # fmt: on

    @staticmethod
    def check(values: Values) -> None:
        check_order(values, "scan.min_height", "scan.max_height")
        check_order(values, "scan.angle_min", "scan.angle_max")
        check_order(values, "scan.range_min", "scan.range_max")
        if (count := Beams(values).count) > MAX_BEAMS:
            raise SettingsError(
                f"scan.angle_increment {values['scan.angle_increment']} gives {count:,} beams from "
                f"scan.angle_min to scan.angle_max; a scan has at most {MAX_BEAMS:,}"
            )

    @staticmethod
    def doubts(values: Values) -> Iterator[str]:
        if not values["scan.use_inf"] and values["scan.range_max"] == inf:
            yield "scan.use_inf is false, but empty beams stay +inf until scan.range_max is set"
        if values["output.type"] != "scan":
            return
        if values["scan.use_inf"] and Beams(values).range_max > CLEARING_RANGE_MAX:
            yield f"Nav2's inf_is_valid clears nothing if scan.range_max > {CLEARING_RANGE_MAX:g}"
        up = values["ground.up"]
        if up and abs(up[2]) < max(map(abs, up)):
            yield f"a scan lies in the x-y plane, but ground.up is not along z; {_LEVEL_FRAME}"

    def __init__(self, context: Context) -> None:
        settings = context.settings
        self.beams = Beams(settings)
        self.edges = self.beams.edges()
        mode = settings["ground.mode"]
        datatype = context.rows.datatype if mode == "none" else FLOAT32
        self.low = rounded(settings["scan.min_height"], datatype)
        self.high = rounded(settings["scan.max_height"], datatype)
        self.near = rounded(self.beams.range_min, FLOAT32)
        self.far = min(rounded(self.beams.limit, FLOAT32), _LONGEST)
        self.ground_top = 0.0 if mode == "height" else settings["ground.distance"]  # a height
        self.has_ground = mode != "none"
        self.may_be_blocked = bool(settings["filter.min_range"] or settings["crop.boxes"])

    def run(self, points: Points) -> None:
        heights = (points.xyz[2] if points.height is None else points.height).astype(np.float64)
        ground = np.zeros(len(points), bool) if points.is_ground is None else points.is_ground
        places = np.flatnonzero((heights >= self.low) & (heights <= self.high) & ~ground)
        xy = points.xyz[:2].take(places, axis=1)
        lengths = plane_ranges(xy)
        in_range = np.flatnonzero((lengths >= self.near) & (lengths <= self.far))

        ranges, stays = np.full(self.beams.count, inf, np.float32), ground.copy()
        for hits, beams in self._hits(xy.take(in_range, axis=1)):
            np.minimum.at(ranges, beams, lengths[in_range[hits]])
            stays[places[in_range[hits]]] = True
        marks = self._marks_of_dropped(points, ranges)
        for _, beams in self._hits(xy[:, lengths < self.near]):
            marks[beams] |= UNDER_RANGE_MIN
        points.keep(stays, "scan")

        empty = ranges == inf
        too_close = (marks & CLOSE_TWICE > 0) | empty & (marks & (CLOSE | UNDER_RANGE_MIN) > 0)
        ranges[empty] = np.where(marks[empty], self.beams.unknown, self._empty_beam(points.job))
        ranges[too_close] = self.beams.too_close
        points.counts["too_close"] = int(too_close.sum())
        self._deliver(ranges, points.branch_job)

    def launch(self, graph: Graph) -> None:
        beams, memory = self.beams, graph.results("ranges")
        scan = graph.struct("Scanner", low=self.low, high=self.high, near=self.near, far=self.far)
        scan.count, scan.heights, scan.ground_top = beams.count, graph.heights, self.ground_top
        scan.nearest, scan.seeks_floor = 2**64 - 1, self.has_ground and self.may_be_blocked
        scan.too_close, scan.unknown = _bits(beams.too_close), _bits(beams.unknown)
        scan.edges = graph.block.address(graph.table(ctypes.c_double, self.edges.tolist()))
        scan.ranges = graph.block.address(graph.table(ctypes.c_float, [inf] * beams.count))
        scan.marks = graph.array("scan marks", size=4 * MAX_BEAMS)
        graph.launch("scan_points", graph.points, scan)
        if self.may_be_blocked:
            graph.launch("scan_dropped_points", graph.points, scan)
        graph.launch("scan_download", graph.points, scan)
        if not graph.heights:  # with a ground mode, `graph.parts` selects
            graph.select()

        def before(job: Job, branch_job: BranchJob) -> None:
            scan.output = memory.take(4 * beams.count, branch_job.branch.context.request.on_device)
            scan.no_return = _bits(self._empty_beam(job))
            if self.may_be_blocked:
                scan.sensor_z = _sensor_z(job, branch_job)

        def after(job: Job, branch_job: BranchJob) -> None:
            size = 4 * beams.count
            self._deliver(memory.hand_over(size)[:size].view(np.float32), branch_job)

        graph.before.append(before)
        graph.after.append(after)

    def review(self, outcome: Outcome) -> None:
        if "optical" in (frame := outcome.extras["scan"].frame_id).lower():
            outcome.warnings.append(
                f"the scan lies in the image plane of the optical frame {frame!r}, so its ranges "
                f"mean nothing; {_LEVEL_FRAME}"
            )
        if 2 * outcome.counts["too_close"] > self.beams.count:
            outcome.warnings.append(
                "most of the scan is blocked within filter.min_range or scan.range_min; if that is "
                "the robot's own body, remove it with an inverted crop box"
            )

    def _empty_beam(self, job: Job) -> np.float32:
        """Between a LiDAR's sweeps, a clear beam would wipe out what only the LiDAR can see."""
        return self.beams.unknown if job.only_cameras else self.beams.no_return

    def _marks_of_dropped(self, points: Points, ranges: np.ndarray) -> np.ndarray:
        """For each beam, the bits of blocked.py that the filter's and the crop's points set."""
        marks, close = np.zeros((2, self.beams.count), np.intp)
        if not any(xyz.size for xyz in (*points.too_close, *points.masked)):
            return marks
        floor = floor_z(points)

        def at_scan_height(xyz: np.ndarray) -> np.ndarray:
            """With a ground mode and no point to find the floor by, any height may be."""
            counts = plane_ranges(xyz) <= self.far
            if floor is not None or not self.has_ground:
                heights = xyz[2].astype(np.float64) - (floor or 0.0)
                counts &= (heights >= self.low) & (heights <= self.high)
                counts &= heights > (self.ground_top if self.has_ground else -inf)
            return xyz[:, counts]

        for xyz in map(at_scan_height, points.too_close):
            lengths = plane_ranges(xyz)
            for hits, beams in self._hits(xyz):
                under = lengths[hits] < self.near
                marks[beams[under]] |= UNDER_RANGE_MIN
                np.add.at(close, beams[~under & (lengths[hits] < ranges[beams])], 1)
        sensor_z = _sensor_z(points.job, points.branch_job)
        for xyz in map(at_scan_height, points.masked):
            for _, beams in self._hits(xyz[:, xyz[2].astype(np.float64) >= sensor_z]):
                marks[beams] |= MASKED
        return marks | CLOSE * (close > 0) | CLOSE_TWICE * (close > 1)

    def _hits(self, xy: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places among the points, and a beam that each lies in. A place may come twice or more."""
        bearings = bearing(*xy[:2].astype(np.float64, copy=False))
        starts, ends = self.edges[:-1] - SLACK, self.edges[1:] + SLACK
        while (reached := bearings <= ends[-1]).any():
            hits = np.flatnonzero(reached & (bearings >= starts[0]))
            within = bearings[hits]
            beams = np.searchsorted(ends, within)
            yield hits, beams
            on_edge = np.append(starts[1:], inf)[beams] <= within
            yield hits[on_edge], beams[on_edge] + 1
            bearings = bearings + TURN

    def _deliver(self, ranges: np.ndarray, job: BranchJob) -> None:
        job.outcome.extras["scan"] = self.beams.scan(ranges, job.stamp_ns, job.frame_id)


def _bits(value: np.float32) -> int:
    return int(value.view(np.uint32))


def _sensor_z(job: Job, branch_job: BranchJob) -> float:
    """Of the lowest sensor, in the output frame."""
    return float(sensor_positions(job, branch_job)[:, 2].min())
