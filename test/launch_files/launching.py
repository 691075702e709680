import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from gpu_cloud_node.environment import share_path
from test.node.harness import PATIENCE


@contextmanager
def launched(rig, name, *arguments):
    """`ros2 launch` of one of our files, with the node and its TF in the rig's namespace."""
    if not shutil.which("ros2"):
        pytest.skip("needs the ros2 command")
    command = ["ros2", "launch", str(share_path(f"launch/{name}.launch.py")), *arguments]
    command += [f"namespace:={rig.namespace}", "tf:=tf", "tf_static:=tf_static"]
    with running(rig, command) as process:
        yield process


@contextmanager
def running(rig, command):
    """A command in the rig's folder, whose output joins its log. It ends as by Ctrl-C."""
    with (rig.folder / "log").open("ab") as log:
        options = {"stdout": log, "stderr": log, "cwd": rig.folder, "env": rig.ros.environment}
        process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        process.wait(PATIENCE)
