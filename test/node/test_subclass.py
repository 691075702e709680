"""A user's subclass of the node gets each frame's result."""

import re

import numpy as np
import pytest

from gpu_cloud_node import Cloud
from test.node.harness import SECOND, PointCloud2
from test.support import ROOT

DOUBLER = """
import numpy as np
from sensor_msgs.msg import PointCloud2
from gpu_cloud_node import Cloud
from gpu_cloud_node.node.cloud_node import CloudNode
from gpu_cloud_node.node.main import main

class Doubler(CloudNode):
    wanted = ["near", "misspelt"]
    on_device = True

    def __init__(self, args):
        super().__init__(args)
        self.doubled = self.create_publisher(PointCloud2, "doubled", 5)
        self.declare_parameter("user.factor", 1)

    def on_result(self, result):
        near = result.outputs["near"].cloud
        assert near.on_device == (result.stats.backend == "cuda")
        if not len(near):
            raise ValueError("nothing is near")
        xyz = self.get_parameter("user.factor").value * near.to_host().xyz()
        self.doubled.publish(Cloud.from_numpy(xyz, near.stamp_ns).to_msg())

raise SystemExit(main(node_class=Doubler))
"""


def along_x(*distances, second=1):
    return Cloud.from_numpy(np.float32([[x, 0, 0] for x in distances]), second * SECOND, "lidar")


def test_a_subclass_gets_its_outputs_and_parameters_and_its_errors_cost_nothing_else(rig, backend):
    doubled = rig.listen(PointCloud2, "doubled")
    settings = {
        "backend": backend,
        "max_points": 1000,
        "outputs.names": ["near", "scan"],
        "outputs.near.filter.max_range": 5.0,
        "outputs.scan.output.type": "scan",
        "user.factor": 3,
    }
    rig.start(settings, program=("-c", DOUBLER))
    assert rig.get("user.factor") == 3 and "no effect" not in rig.log
    rig.set({"user.factor": 2})
    assert Cloud.from_msg(rig.serve(along_x(9))).xyz()[:, 0].tolist() == [9]
    assert Cloud.from_msg(rig.serve(along_x(2, 9, second=2))).xyz()[:, 0].tolist() == [2, 9]
    rig.wait(lambda: doubled)
    assert [Cloud.from_msg(msg).xyz().tolist() for msg in doubled] == [[[4, 0, 0]]]
    rig.status(published=2, dropped=0, **{"on_result.errors": 1})
    assert "nothing is near" in rig.log and "wants misspelt" in rig.log
    assert rig.stop() == 0


def test_the_manuals_pytorch_node_labels_each_point(rig, backend):
    pytest.importorskip("torch")
    page = (ROOT / "docs/library.md").read_text()
    (example,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "Node" in code]
    labels = rig.listen(PointCloud2, "labels")
    rig.start({"backend": backend}, program=("-c", example))
    rig.serve(along_x(2, 4, 9))
    rig.wait(lambda: labels)
    points = Cloud.from_msg(labels[0]).to_numpy()
    assert points["x"].tolist() == [2, 4, 9] and set(points["intensity"]) <= set(range(5))
    assert labels[0].header.frame_id == "lidar"
