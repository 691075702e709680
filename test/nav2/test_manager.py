"""The node under Nav2's own lifecycle manager."""

import os
import re
import signal

from test.launch_files.launching import launched
from test.nav2.harness import Program
from test.node.conftest import rig, ros  # noqa: F401
from test.node.harness import small

from bond.msg import Status  # isort: skip  # after the harness, which skips without Nav2


def test_the_manager_starts_the_node_and_turns_to_its_successor(rig):  # noqa: F811
    given = {"node_names": ["gpu_cloud"], "autostart": True}
    with launched(rig, "gpu_cloud", "managed:=true", "respawn:=true"):
        package = "nav2_lifecycle_manager"
        manager = Program(rig, "manager", package, "lifecycle_manager", given, apart=False)
        rig.wait(lambda: "nodes are active" in manager.log, "the manager")
        rig.sync()
        assert rig.serve(small()).width == 1
        beats = rig.listen(Status, "bond")
        rig.wait(lambda: sum(beat.heartbeat_period > 0.15 for beat in beats) > 4, "our beats")
        os.kill(int(re.search(r"started with pid \[(\d+)", rig.log)[1]), signal.SIGTERM)
        rig.logged("refused transition")  # the reset was not lost on the node that was leaving
        rig.processes[-1].kill()  # the answer may overtake discovery, and then it waits for ever
