"""Where the output's frame, the sensors and the base lie to each other in one frame."""

from contextlib import suppress

import numpy as np

from ...backends.job import Inputs
from ...backends.stage import Values
from ...errors import CloudError
from ...geometry import IDENTITY, as_matrix, poses
from ...stages.transform import fixed_transform, frame_from_sensor


class Mounts:
    def __init__(self, inputs: Inputs, settings: Values) -> None:
        self._scans, self._settings = inputs.scans, settings
        first = next(iter(inputs.scans.values())).cloud
        self.frame_id: str = settings["transform.target_frame"] or first.frame_id.lstrip("/")
        self.base: str = settings["odometry.base_frame"] or self.frame_id
        self.output_from_sensor = {place: self._mount(place) for place in inputs.scans}

    def base_from_output(self) -> np.ndarray:
        """Raises `CloudError` where the scans were not given it."""
        if self.base == self.frame_id:
            return IDENTITY
        place, scan = next(iter(self._scans.items()))
        sensor_from_output = poses.inverse(self.output_from_sensor[place])
        if self.base == scan.cloud.frame_id.lstrip("/"):
            return sensor_from_output
        return frame_from_sensor(scan, self.base, "give it in TF or `frames`") @ sensor_from_output

    def _mount(self, place: int) -> np.ndarray:
        """Where it is not known, the transform stage refuses the frame."""
        scan = self._scans[place]
        with suppress(CloudError):
            if scan.transform is not None:
                return as_matrix(scan.transform, "the transform")
            if self._settings["transform.source"] == "fixed":
                return fixed_transform(self._settings, place)
            if self.frame_id != scan.cloud.frame_id.lstrip("/"):
                return frame_from_sensor(scan, self.frame_id, "")
        return IDENTITY
