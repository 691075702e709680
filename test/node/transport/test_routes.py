"""Drivers that one of the routes cannot reach, and a detour that cannot be made."""

import shutil
import subprocess
import sys
import time

import pytest

from gpu_cloud_node.environment import PROFILE_VARIABLES
from test.node.harness import SECOND, stamp

PATCHED = ("-m", "test.node.peers", "patched_node")
FEW = {"filter.min_range": 1.0}
OWN_SHM = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "-")
# It may read any file, so that it finds the install, but cannot write to our shared memory.
OTHER_USER = (
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)


@pytest.fixture
def bare(rig):
    if "fastrtps" not in rig.ros.environment.get("RMW_IMPLEMENTATION", "fastrtps"):
        pytest.skip("is about Fast DDS's routes")
    rig.node.destroy_publisher(rig.input)
    return rig


def can_run(prefix):
    return shutil.which(prefix[0]) and not subprocess.call([*prefix, sys.executable, "-c", ""])


def drive(rig, prefix=(), reliability="reliable", **variables):
    """Sends 10 clouds a second. Returns once 40 in a row are served, by one subscription."""
    environment = {k: v for k, v in rig.ros.environment.items() if k not in PROFILE_VARIABLES}
    topic = f"{rig.namespace}/input"
    command = [*prefix, sys.executable, "-m", "test.node.peers", "sensor", topic, reliability, "99"]
    driver = subprocess.Popen(
        command, env={**environment, **variables}, stdin=subprocess.PIPE, bufsize=0
    )
    rig.processes.append(driver)
    sent, due = 0, 0.0

    def settled():
        nonlocal sent, due
        if time.monotonic() > due and rig.node.count_publishers(topic):
            sent, due = sent + 1, time.monotonic() + 0.1
            driver.stdin.write(b"%d\n" % sent)
        last = [stamp(msg) // SECOND for msg in rig.outputs[-40:]]
        in_a_row = len(last) == 40 and last == list(range(last[0], last[0] + 40))
        return in_a_row and rig.node.count_subscribers(topic) == 1

    rig.wait(settled, "a steady flow")
    stamps = [stamp(msg) // SECOND for msg in rig.outputs]
    assert stamps == list(range(stamps[0], stamps[-1] + 1)), "clouds were lost or repeated"
    assert "cable" not in rig.log


@pytest.mark.skipif(not can_run(OWN_SHM), reason="needs the right to mount")
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("small_sockets", "shares no memory with the node, so clouds come over loopback UDP"),
        ("misjudged_segment", "nothing came by the usual way"),
    ],
)
def test_a_driver_in_a_container_is_never_lost(bare, fault, said):
    drive(bare.start(FEW, program=(*PATCHED, fault)), OWN_SHM)
    assert said in bare.log


@pytest.mark.skipif(not can_run(OTHER_USER), reason="needs the right to change user")
def test_a_driver_of_another_user_is_never_lost(bare):
    profile = {k: v for k, v in bare.ros.environment.items() if k in PROFILE_VARIABLES}
    drive(bare.start(FEW), OTHER_USER, ROS_LOG_DIR="/tmp", **profile)


@pytest.mark.skipif(not can_run(OWN_SHM), reason="needs the right to mount")
def test_on_silence_the_other_route_is_tried(bare):
    """The first driver leaves the node on shared memory, which the second cannot reach."""
    from sensor_msgs.msg import PointCloud2

    first = bare.publisher(PointCloud2, "input")
    bare.start(FEW, program=(*PATCHED, "misjudged_segment")).logged("input as reliable")
    bare.wait(lambda: bare.node.count_subscribers(first.topic_name) == 1)
    drive(bare, OWN_SHM)
    assert "nothing came by the usual way" in bare.log


def test_the_detour_keeps_the_users_reader_profile(bare):
    """Exclusive ownership matches only itself, so no cloud comes to a reader that has lost it."""
    qos = "<qos><ownership><kind>EXCLUSIVE</kind></ownership></qos>"
    memory = "<historyMemoryPolicy>DYNAMIC</historyMemoryPolicy>"
    reader = f'<data_reader profile_name="r" is_default_profile="true">{qos}{memory}</data_reader>'
    writer = f'<data_writer profile_name="w" is_default_profile="true">{qos}{memory}</data_writer>'
    topic = f"{bare.namespace}/input"
    own_topic = writer.replace('"w" is_default_profile="true"', f'"{topic}"')
    (bare.folder / "node.xml").write_text(f"<profiles>{reader}</profiles>")
    (bare.folder / "driver.xml").write_text(f"<profiles>{own_topic}</profiles>")
    node, driver = (
        dict.fromkeys(PROFILE_VARIABLES, str(bare.folder / name))
        for name in ("node.xml", "driver.xml")
    )
    # With that profile the node hears neither its own trial nor the rig's requests.
    bare.launch({**FEW, "transport.mode": "rclpy"}, env={**bare.ros.environment, **node})
    drive(bare, **driver)
    assert "over loopback UDP" in bare.log


def test_a_failure_in_the_native_calls_leaves_an_ordinary_subscription(bare):
    drive(bare.start(FEW, program=(*PATCHED, "broken_native_calls")))
    assert bare.log.count("cannot be taken over loopback UDP: an unforeseen failure") == 1
