"""The node under Nav2's own lifecycle manager."""

import os
import re
import signal

from test.launch_files.launching import launched
from test.nav2.harness import Program
from test.node.conftest import rig, ros  # noqa: F401
from test.node.harness import small

from bond.msg import Status  # isort: skip  # after the harness, which skips without Nav2


def test_the_manager_starts_the_node_and_brings_it_back_after_an_exit(rig):  # noqa: F811
    given = {"node_names": ["gpu_cloud"], "autostart": True}
    with launched(rig, "gpu_cloud", "managed:=true", "respawn:=true"):
        package = "nav2_lifecycle_manager"
        manager = Program(rig, "manager", package, "lifecycle_manager", given, apart=False)
        rig.wait(lambda: "nodes are active" in manager.log, "the manager")
        beats = rig.listen(Status, "bond")
        rig.wait(lambda: sum(beat.heartbeat_period > 0.15 for beat in beats) > 4, "our beats")
        os.kill(int(re.search(r"started with pid \[(\d+)", rig.log)[1]), signal.SIGTERM)
        rig.wait(lambda: manager.log.count("nodes are active") == 2, "its second start")
        rig.sync()
        assert rig.serve(small()).width == 1
