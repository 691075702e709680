"""A simulated robot with its tracks, and what the odometry makes of it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpu_cloud_node import Pipeline, Scan
from gpu_cloud_node.tools.simulation import Lidar, Robot, rigid, warehouse
from test.registration.scenes import error

MOUNT = rigid((0.2, 0.1, 0.6), (0.05, 0.2, 0.7))
UPSIDE_DOWN = rigid((0.1, 0.05, 0.25), (np.pi, 0, 0.5))


class Course:
    def __init__(self, path, seconds, body_from_imu=UPSIDE_DOWN, **lidar):
        usual = {"scene": warehouse(people=False), "body_from_sensor": MOUNT, "noise": 0.02}
        self.lidar = Lidar(path=path, **{**usual, "beams": 32, "columns": 256, **lidar})
        self._robot = Robot(self.lidar, body_from_imu, 200.0, gyro_bias=(0.02, -0.015, 0.01))
        self.sweep, self._tracks = (
            cache(self.lidar.sweep),
            cache(lambda: self._robot.tracks(seconds)),
        )

    @property
    def imu(self):
        return self._tracks()[0]

    @property
    def wheels(self):
        return self._tracks()[1]

    def follow(self, backend, indices, settings, imu=None, wheels=None):
        """`imu` may be a function of the sweep."""
        aids = ["imu"] * (imu is not None) + ["odom"] * (wheels is not None)
        values = {"backend": backend, "deskew.source": "lidar", "odometry.aids": aids, **settings}
        mount, frames = self.lidar.body_from_sensor, []
        with Pipeline(values) as pipeline:
            for sweep in map(self.sweep, indices):
                track = imu(sweep) if callable(imu) else imu
                scan = Scan(sweep.cloud, None, wheels, mount, {"base": mount}, imu=track)
                *_, frame = pipeline.steps(scan)
                assert not frame.errors
                frames.append(frame)
        return Run(frames, [self.sweep(index).world_from_sensor for index in indices])


class Run(NamedTuple):
    frames: list
    truth: list

    @property
    def poses(self):
        return [frame.odometry.pose for frame in self.frames]

    def worst(self, first=0):
        """Metres and degrees, of the motion since that sweep."""
        poses, truth = (np.linalg.inv(p[first]) @ p[first:] for p in (self.poses, self.truth))
        return np.max(list(map(error, poses, truth)), axis=0)

    def tilts(self):
        """Degrees by which up is wrong."""
        chords = np.linalg.norm(np.subtract(self.poses, self.truth)[:, 2, :3], axis=1)
        return np.degrees(chords)

    def warned(self, words):
        """The places of the frames that have these words in a warning."""
        said = [" ".join(frame.warnings.values()) for frame in self.frames]
        return [place for place, text in enumerate(said) if words in text]
