"""Large clouds from drivers that nobody has configured, and drivers that come and go."""

import itertools
import signal
import subprocess

import pytest

from gpu_cloud_node.environment import PROFILE_VARIABLES
from gpu_cloud_node.node.transport import fastdds
from test.node.harness import (
    BEST_EFFORT,
    LATCHED,
    PATIENCE,
    SECOND,
    WARN,
    PointCloud2,
    ReliabilityPolicy,
    small,
    stamp,
    to_msg,
)

FEW = {"filter.min_range": 1.0}  # takes every point of the sensor's, so the output is small
RELIABLE, LOSSY = ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT
DETOUR = "over loopback UDP"

large_sockets = pytest.mark.skipif(
    fastdds.socket_limit() < 8 << 20, reason="needs net.core.rmem_max of 4 MB or more"
)


class Sensor:
    """A process that sends 6.3 MB clouds, with Fast DDS's defaults unless it has the `profile`."""

    seconds = itertools.count(1)

    def __init__(self, rig, reliability, profile=False):
        unwanted = () if profile else PROFILE_VARIABLES
        environment = {k: v for k, v in rig.ros.environment.items() if k not in unwanted}
        arguments = "-m", "test.node.peers", "sensor", f"{rig.namespace}/input", reliability
        self.rig = rig
        self.process = rig.spawn(*arguments, env=environment, stdin=subprocess.PIPE, bufsize=0)

    def send(self):
        seconds = next(self.seconds)
        self.process.stdin.write(b"%d\n" % seconds)
        return seconds * SECOND

    def connect(self):
        """Sends a cloud for each status, until one is served."""
        self.rig.wait(lambda: self.rig.node.count_publishers(f"{self.rig.namespace}/input"))
        before = len(self.rig.outputs)
        self.rig.wait(lambda: self.send() and self.rig.status() and self.rig.outputs[before:])

    def assert_all_served(self, count):
        outputs = self.rig.outputs
        for _ in range(count):
            stamp_ns = self.send()
            self.rig.wait(lambda s=stamp_ns: stamp(outputs[-1]) == s, "a large cloud")
        assert len(set(map(stamp, outputs))) == len(outputs), "a cloud was served twice"

    def stop(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0
        self.rig.wait(lambda: not self.rig.node.count_publishers(f"{self.rig.namespace}/input"))


@pytest.fixture
def bare(rig):
    """The rig without its own publisher of `input`."""
    if "cyclone" in rig.ros.environment.get("RMW_IMPLEMENTATION", ""):
        pytest.skip("is about Fast DDS's shared memory")
    rig.node.destroy_publisher(rig.input)
    return rig


def subscribed(rig, reliability):
    def found():
        ends = rig.node.get_subscriptions_info_by_topic(f"{rig.namespace}/input")
        return [end.qos_profile.reliability for end in ends] == [reliability]

    rig.wait(found, f"one {reliability.name} subscription")


def last_route(rig):
    return [line for line in rig.log.splitlines() if "taking /" in line][-1]


@large_sockets
def test_each_driver_in_turn_is_served_whole_and_by_its_best_route(bare):
    bare.start(FEW)
    for reliability, profile in (("reliable", False), ("best_effort", False), ("reliable", True)):
        sensor = Sensor(bare, reliability, profile)
        sensor.connect()
        subscribed(bare, ReliabilityPolicy[reliability.upper()])
        sensor.assert_all_served(8)
        assert (DETOUR in last_route(bare)) != profile
        sensor.stop()
    assert bare.status().count("lost") == 0
    assert "incompatible" not in bare.log


def test_with_small_sockets_a_reliable_driver_is_served_and_a_lossy_one_gets_the_command(bare):
    bare.start(FEW, program=("-m", "test.node.peers", "patched_node", "small_sockets"))
    sensor = Sensor(bare, "reliable")
    sensor.connect()
    sensor.assert_all_served(3)
    bare.status()
    sensor.stop()
    lossy, command = Sensor(bare, "best_effort"), "sudo sysctl -w net.core.rmem_max=33554432"
    bare.wait(lambda: lossy.send() and command in bare.status().message)  # one may get through
    assert bare.statuses[-1].level >= WARN
    assert command in bare.log and DETOUR not in bare.log


def test_the_detour_can_be_refused(bare):
    bare.start({**FEW, "transport.udp_detour": False})
    Sensor(bare, "best_effort")
    bare.logged("start the driver after `export FAST")
    assert DETOUR not in bare.log


@large_sockets
def test_a_stopped_node_does_not_hold_up_a_reliable_driver(bare):
    sensor = Sensor(bare.start(FEW), "reliable")
    sensor.connect()
    subscribed(bare, RELIABLE)
    bare.process.send_signal(signal.SIGSTOP)
    for _ in range(20):
        sensor.send()
    sensor.stop()  # so every publish has returned


def test_an_override_wins_over_the_publisher(rig):
    rig.start({f"qos_overrides.{rig.namespace}/input.subscription.reliability": "best_effort"})
    rig.logged("input as best_effort")
    assert rig.serve(small()).width == 1
    subscribed(rig, LOSSY)


def test_a_lossy_publisher_joins_a_reliable_one_and_leaves(rig):
    rig.start()
    subscribed(rig, RELIABLE)
    guest = rig.publisher(PointCloud2, "input", BEST_EFFORT)
    sent = 0

    def serve(publisher):
        nonlocal sent
        sent += 1
        rig.send(small(stamp_ns=sent * SECOND), publisher)
        assert stamp(rig.take()) == sent * SECOND

    while not guest.get_subscription_count():
        serve(rig.input)
    for publisher in (guest, rig.input, guest, rig.input):
        serve(publisher)
    rig.node.destroy_publisher(guest)
    while last_route(rig).endswith("best_effort"):
        serve(rig.input)
    serve(rig.input)
    subscribed(rig, RELIABLE)
    rig.status(received=sent, lost=0)


def test_a_latched_cloud_from_before_the_start_is_served_once(bare):
    publisher = bare.publisher(PointCloud2, "input", LATCHED)
    publisher.publish(to_msg(small()))
    bare.start().status(received=1, published=1)
    bare.send(small(), publisher)
    subscribed(bare, RELIABLE)
    bare.status(received=2, published=2)
