"""Each contender takes raw sweeps in turn, and returns a pose for each."""

from pathlib import Path

import numpy as np

from gpu_cloud_node import Cloud, ImuTrack, Pipeline

MIN_RANGE, MAX_RANGE = 1.0, 100.0
Points = tuple[np.ndarray, np.ndarray]  # coordinates, and nanoseconds if they have times


class Ours:
    place = 0.0  # where in its sweep a pose holds, from the start (0) to the end (1)

    def __init__(self, backend: str, imu: ImuTrack | None = None, **settings: object) -> None:
        ranges = {"filter.min_range": MIN_RANGE, "filter.max_range": MAX_RANGE}
        aids = {"odometry.aids": ["imu"]} if imu else {}
        self.pipeline = Pipeline(
            {"backend": backend, "odometry.enabled": True, **ranges, **aids, **settings}
        )
        self.doubts = 0  # frames that were lost or degenerate
        self._imu = imu

    def unpack(self, cloud: Cloud) -> Cloud:
        return cloud

    def add(self, cloud: Cloud) -> np.ndarray:
        self.last = self.pipeline.process(cloud, imu=self._imu).odometry
        self.doubts += self.last.lost or self.last.degenerate
        return self.last.pose


class _Peer:
    min_range = MIN_RANGE

    def unpack(self, cloud: Cloud) -> Points:
        """As the peer wants them. This is left out of its time."""
        xyz = cloud.xyz().astype(np.float64)
        ranges = np.linalg.norm(xyz, axis=1)
        kept = (ranges >= self.min_range) & (ranges <= MAX_RANGE)
        if "t" not in cloud.layout.named:
            return xyz[kept], np.empty(0)
        return xyz[kept], cloud.to_numpy()["t"][kept].astype(np.int64) + cloud.stamp_ns


class KissIcp(_Peer):
    """It deskews by the last motion. Its voxels are 1 m by default, and less for small scenes."""

    place = 1.0

    def __init__(self, threads: int, voxel: float = 1.0) -> None:
        from kiss_icp.config import load_config
        from kiss_icp.kiss_icp import KissICP

        config = load_config(None)
        config.registration.max_num_threads, config.mapping.voxel_size = threads, voxel
        self._kiss = KissICP(config)

    def add(self, points: Points) -> np.ndarray:
        xyz, times = points
        self._kiss.register_frame(xyz, (times - times[:1]).astype(np.float64))
        return self._kiss.last_pose


class GenzIcp(_Peer):
    """With one of its presets, none of which deskews."""

    place = 0.5

    def __init__(self, preset: str) -> None:
        from genz_icp.config import load_config
        from genz_icp.genz_icp import GenZICP

        self._genz = GenZICP(load_config(Path(f"{preset}.yaml")))

    def add(self, points: Points) -> np.ndarray:
        self._genz.register_frame(points[0], None)
        return self._genz.last_pose


class RkoLio(_Peer):
    """It needs an IMU and point times. It initialises, as is advised for a start at rest."""

    place = 1.0

    def __init__(self, imu: ImuTrack, voxel: float = 1.0) -> None:
        from rko_lio.config import LIOConfig
        from rko_lio.lio import LIO

        self._lio = LIO(LIOConfig(voxel_size=voxel, initialization_phase=True, max_num_threads=1))
        self._imu, self._fed = imu, 0

    def add(self, points: Points) -> np.ndarray:
        imu = self._imu
        until = int(imu.times_ns.searchsorted(points[1].max()))
        for n in range(self._fed, until):
            self._lio.add_imu_measurement(
                imu.acceleration[n], imu.angular[n], imu.times_ns[n], imu.sensor_from_imu
            )
        self._fed = until
        self._lio.register_scan(*points)
        return self._lio.pose()


class SmallGicp(_Peer):
    """GICP from each sweep to the last, with its defaults and the last motion as the guess."""

    place = 0.5

    def __init__(self, threads: int) -> None:
        import small_gicp

        self._library, self._threads = small_gicp, threads
        self._last, self._pose, self._step = None, np.eye(4), np.eye(4)

    def add(self, points: Points) -> np.ndarray:
        cloud, tree = self._library.preprocess_points(points[0], num_threads=self._threads)
        if self._last is not None:
            target, target_tree = self._last
            self._step = self._library.align(
                target, cloud, target_tree, self._step, num_threads=self._threads
            ).T_target_source
            self._pose = self._pose @ self._step
        self._last = cloud, tree
        return self._pose
