"""Nav2's own programs beside the node, and a robot that drives in step with them."""

import re
import subprocess

import numpy as np
import pytest
import yaml

pytest.importorskip("nav2_msgs.msg", reason="needs Nav2")

from ament_index_python import get_package_prefix
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav2_msgs.msg import Costmap as CostmapMsg
from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage

from gpu_cloud_node.node.messages import to_stamp
from test.node import motion
from test.node.harness import LATCHED
from test.support import ROOT

FREE, LETHAL, UNKNOWN = 0, 254, 255
# What the recipes leave to the user's own file. The rates let a test wait for every update.
LOCAL = {
    "global_frame": "odom",
    "rolling_window": True,
    "width": 12,
    "height": 12,
    "resolution": 0.05,
    "robot_radius": 0.3,
    "always_send_full_costmap": True,
    "update_frequency": 20.0,
    "publish_frequency": 1e6,
}


def recipe(page, word):
    """The costmap's parameters in the YAML block of this page that has this word."""
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    (text,) = (block for block in blocks if word in block)
    values = yaml.safe_load(text)
    for key in ("local_costmap", "local_costmap", "ros__parameters"):
        values = values.get(key, values)
    return values


class Program:
    """One of Nav2's nodes, in the rig's namespace or, if `apart`, in its own inside that."""

    def __init__(self, rig, name, package, executable, parameters, topics=(), apart=True):
        self.rig, self.name, self._log = rig, name, rig.folder / f"{name}.log"
        path = rig.folder / f"{name}.yaml"
        path.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
        rules = [f"__ns:={rig.namespace}" + f"/{name}" * apart]
        rules += [f"{topic}:={rig.namespace}{topic}" for topic in topics]
        command = [f"{get_package_prefix(package)}/lib/{package}/{executable}", "--ros-args"]
        command += ["--params-file", path, *(word for rule in rules for word in ("-r", rule))]
        with self._log.open("w") as log:
            options = {"stdout": log, "stderr": log, "env": rig.ros.environment}
            rig.processes.append(subprocess.Popen(command, **options))

    @property
    def log(self):
        return self._log.read_text()

    def activate(self, node):
        prefix = f"{self.rig.namespace}/{self.name}/{node}"
        change = self.rig.node.create_client(ChangeState, f"{prefix}/change_state")
        state = self.rig.node.create_client(GetState, f"{prefix}/get_state")

        def answered():  # a question is lost if it overtakes discovery
            call = state.call_async(GetState.Request())
            self.rig.executor.spin_until_future_complete(call, 0.5)
            return call.done() and change.service_is_ready()

        self.rig.wait(answered, f"{self.name}'s services")
        for number in (Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE):
            call = change.call_async(ChangeState.Request(transition=Transition(id=number)))
            self.rig.wait(call.done, f"{self.name}'s transition")
            assert call.result().success, self.log


class Costmap(Program):
    """If `alone`, its topics and its clock are the rig's; otherwise they are the system's."""

    def __init__(self, rig, name, parameters, alone=True):
        topics = {"/tf", "/tf_static", "/clock", *re.findall(r"topic': '(/.*?)'", str(parameters))}
        parameters = {**LOCAL, "use_sim_time": alone, **parameters}
        topics = topics if alone else ()
        super().__init__(rig, name, "nav2_costmap_2d", "nav2_costmap_2d", parameters, topics)
        self.messages = rig.listen(CostmapMsg, f"{name}/costmap_raw", 1)

    def costs(self, x0, y0, x1, y1):
        """Those of the cells in a rectangle of the last costmap, which has to hold all of it."""
        msg = self.messages[-1]
        about, origin = msg.metadata, msg.metadata.origin.position
        cells = np.frombuffer(msg.data, np.uint8).reshape(about.size_y, about.size_x)
        corners = np.array([[x0, y0], [x1, y1]]) - (origin.x, origin.y)
        (left, low), (right, high) = np.rint(corners / about.resolution).astype(int)
        assert 0 <= left < right <= about.size_x and 0 <= low < high <= about.size_y
        return cells[low:high, left:right]

    def lethal(self, *rectangle):
        return self.costs(*rectangle) == LETHAL

    @property
    def stale_updates(self):
        """Nav2 logs this while it is not current, which makes its controller stop."""
        return self.log.count("observation buffer has not been updated")


class Player:
    """Publishes the clock, the true TF and the sweeps. No process can fall behind the clock."""

    def __init__(self, rig, lidar):
        self.rig, self.lidar, self.seconds = rig, lidar, 0.0
        self._clock, self._tf = rig.publisher(Clock, "clock"), rig.publisher(TFMessage, "tf")
        mount = motion.link("base_link", lidar.frame_id, lidar.body_from_sensor)
        rig.publisher(TFMessage, "tf_static", LATCHED).publish(TFMessage(transforms=[mount]))
        rig.node.create_timer(0.05, self._tick)

    def drive(self, sweeps, answers, costmaps):
        """`answers` is the list of one of the node's outputs."""
        for index in range(sweeps):
            before, self.seconds = len(answers), max(self.seconds, (index + 1) / self.lidar.rate)
            self._tick()
            self.rig.send(self.lidar.sweep(index).cloud)
            self.rig.wait(lambda: len(answers) > before, "the node's answer")  # noqa: B023
            self.await_update(costmaps)

    def await_update(self, costmaps):
        for costmap in costmaps:
            costmap.messages.clear()
        # The first may be from before the call.
        self.rig.wait(lambda: all(len(each.messages) > 1 for each in costmaps), "the costmaps")

    def _tick(self):
        self.seconds += 1e-5  # a costmap publishes only when the clock has moved
        stamp_ns, pose = self.lidar.stamp_ns(self.seconds), self.lidar.world_from_body(self.seconds)
        self._clock.publish(Clock(clock=to_stamp(stamp_ns)))
        self._tf.publish(TFMessage(transforms=[motion.link("odom", "base_link", pose, stamp_ns)]))
