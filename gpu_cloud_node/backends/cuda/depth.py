"""The first launch of a frame that has depth images. The stages then read its points."""

from typing import Any

import numpy as np

from ...cloud.depth import DepthCloud
from ..job import Job
from .graph import Launch, StructBlock
from .workspace import Workspace

_POINT_BYTES = 16  # with colour


class Unprojection:
    def __init__(self, inputs: int, block: StructBlock, workspace: Workspace) -> None:
        self._images: Any = block.add(workspace.structs["Depth"] * inputs)
        self._points = workspace.array("unprojected", _POINT_BYTES * workspace.capacity, 0)
        table = np.uint64(block.address(self._images))
        self.launch = Launch("depth", "unproject", (table,), rows=inputs)

    def write(self, job: Job, uploads: list[int]) -> list[int]:
        """Given where each input was uploaded to, returns where its points will be."""
        addresses, points = list(uploads), self._points
        for place, (image, scan) in enumerate(zip(self._images, job.scans)):
            cloud = scan.cloud
            if not isinstance(cloud, DepthCloud):
                image.width = 0
                continue
            image.depths, image.colors = uploads[place], uploads[place] + cloud.depth_bytes
            image.points = addresses[place] = points
            points += _POINT_BYTES * len(cloud)
            image.width, image.height = cloud.width, cloud.height
            image.in_metres, image.channels = cloud.in_metres, len(cloud.channels)
            image.blue_green_red = cloud.blue_green_red
            image.cx, image.cy, image.scales = cloud.pinhole.cx, cloud.pinhole.cy, cloud.scales
            angle = job.edge_angle
            image.edge_steps = cloud.pinhole.edge_steps(angle) if angle else (0, 0)
        return addresses
