"""The node as a process: signals, overload, QoS, silence and GPU faults."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node.tools.simulation import Lidar
from test.node.harness import (
    BEST_EFFORT,
    LATCHED,
    PATIENCE,
    SECOND,
    WARN,
    PointCloud2,
    assert_carries,
    on_numpy,
    small,
    stamp,
    to_msg,
)

SLOW = {"outliers.mode": "statistical", "outliers.mean_k": 100}


def noise(count):
    return to_msg(small(np.random.default_rng(0).uniform(-50, 50, (count, 3))))


def send_as(rig, msg, seconds):
    msg.header.stamp.sec = seconds
    rig.send(msg)


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_ends_it_cleanly(rig, number, busy):
    rig.start(SLOW if busy else {})
    if busy:
        msg = noise(5000)
        for seconds in range(4):
            send_as(rig, msg, seconds)
        rig.take()
        rig.process.send_signal(number)  # Ctrl-C under launch comes twice
    assert rig.stop(number) == 0
    assert "ERROR" not in rig.log


@pytest.mark.parametrize("module", ["yaml", "rclpy", "diagnostic_msgs.msg"])  # from first to last
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_during_start_up_ends_it_cleanly(rig, number, module):
    program = ("-m", "test.node.peers", "interrupted_node", module, str(number.value))
    rig.launch({"transform.target_frame": "base"}, program=program)
    assert rig.process.wait(PATIENCE) == 0, rig.log
    assert "signalled" in rig.log


def test_the_last_line_accounts_for_every_cloud(rig):
    rig.start({"deskew.source": "imu", "deskew.timeout": 60})
    broken = to_msg(small())
    broken.width = 2
    rig.serve(small())
    rig.send(broken)
    rig.send(small([(1, 1, 1), (2, 2, 2)], t=np.uint32([0, 10**8])))
    rig.status(pending=1)
    assert rig.stop() == 0
    assert "received 3 clouds, published 1, dropped 1, 1 as malformed; 1 still waited" in rig.log


def test_the_newest_cloud_wins_and_the_rest_are_counted(rig):
    rig.start(SLOW)
    msg = noise(30000)
    rig.serve(msg)
    for seconds in range(2, 41):
        send_as(rig, msg, seconds)
    rig.wait(lambda: stamp(rig.outputs[-1]) == 40 * SECOND, "the newest cloud")
    stamps = [stamp(output) for output in rig.outputs]
    assert stamps == sorted(stamps)
    assert len(stamps) < 20
    status = rig.status(published=len(stamps), pending=0)
    assert status.level == WARN or "no input" in status.message  # as a busy machine may report
    if os.environ.get("ROS_DISTRO") != "humble":  # which gives no sequence numbers
        assert status.count("received") + status.count("lost") == 40


def test_a_deep_reliable_queue_gets_every_cloud_served(rig):
    key = f"qos_overrides.{rig.namespace}/input.subscription"
    rig.start({**SLOW, f"{key}.reliability": "reliable", f"{key}.depth": 100})
    msg = noise(3000)
    for seconds in range(15):
        send_as(rig, msg, seconds)
    assert [stamp(rig.take()) // SECOND for _ in range(15)] == list(range(15))


def test_a_stalled_reliable_subscriber_holds_nothing_up(rig):
    rig.start({"voxel.mode": "none"})
    stalled = rig.spawn("-m", "test.node.peers", "listen", f"{rig.namespace}/output")
    msg = noise(170000)
    rig.wait(lambda: rig.serve(msg) and "heard 1\n" in rig.log, "the second subscriber")
    stalled.send_signal(signal.SIGSTOP)
    for seconds in range(2, 82):  # 160 MB, well past the shared segment and the port's queue
        send_as(rig, msg, seconds)
        assert stamp(rig.take()) == seconds * SECOND
    stalled.send_signal(signal.SIGCONT)
    msg.header.stamp.sec = 100
    rig.wait(lambda: rig.serve(msg) and "heard 100\n" in rig.log, "the subscriber to catch up")


def test_best_effort_peers_connect_on_both_sides(rig):
    sensor = rig.publisher(PointCloud2, "input", BEST_EFFORT)
    heard = rig.listen(PointCloud2, "output", BEST_EFFORT)
    rig.start()
    rig.wait(lambda: rig.send(small(), sensor) or heard)
    assert heard[0].width == 1


def test_incompatible_qos_names_the_parameter(rig):
    key = f"qos_overrides.{rig.namespace}"
    rig.publisher(PointCloud2, "input", BEST_EFFORT)
    rig.listen(PointCloud2, "output", LATCHED)
    rig.start({f"{key}/input.subscription.reliability": "reliable"})
    rig.logged(f"set {key}/input.subscription.reliability")
    rig.logged(f"set {key}/output.publisher.durability")
    assert rig.status(lambda status: "durability" in status.message).level == WARN


def test_silence_points_at_dds_and_a_gap_at_the_driver_while_time_is_paused(rig):
    rig.start({"use_sim_time": True})

    def cpu_ticks():
        fields = Path(f"/proc/{rig.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    before = cpu_ticks()
    status = rig.status(lambda status: f"no input on {rig.namespace}/input" in status.message)
    assert (status.level, "/fastdds" in status.message) == (WARN, True)
    assert cpu_ticks() - before < 50, "it polls while idle"  # of 200 or more that have passed
    for tenths in (0, 1, 2, 3, 4, 7, 8):
        rig.serve(small(stamp_ns=tenths * SECOND // 10))
    status = rig.status(published=7, stamp_gaps=1)
    assert "gap of 0.3 s" in status.message
    assert "the driver has skipped a sweep" in status.message


def test_auto_falls_back_with_one_warning(rig):
    rig.start({"backend": "auto", "cuda.device": 999})
    assert [rig.serve(small()).width for _ in range(2)] == [1, 1]
    status = rig.status(published=2)
    assert (status["backend"], status["fallbacks.unavailable"]) == ("numpy", "2")
    (warning,) = (line for line in rig.log.splitlines() if "WARN" in line and "CUDA" in line)
    assert status["backend_reason"] in warning


def test_cuda_exits_with_the_cause(rig):
    assert "backend is cuda, but" in rig.refused({"backend": "cuda", "cuda.device": 999})


def provoke_illegal_access(rig, backend):
    program = ("-m", "test.node.peers", "faulty_node")
    rig.start({"backend": backend, "cuda.min_points": 0}, program=program, stdin=subprocess.PIPE)
    cloud = Lidar(beams=32, columns=512).sweep().cloud
    expected = on_numpy({}).process(cloud).cloud
    assert_carries(rig.serve(cloud), expected)
    assert rig.status(published=1)["backend"] == "cuda"
    rig.process.stdin.close()
    rig.logged("the context is dead")
    return cloud, expected


@pytest.mark.gpu
def test_auto_redoes_the_frame_after_an_illegal_access(rig):
    cloud, expected = provoke_illegal_access(rig, "auto")
    for _ in range(3):
        assert_carries(rig.serve(cloud), expected)
    status = rig.status(published=4, dropped=0)
    assert (status.level, status["backend"], status["fallbacks.fault"]) == (WARN, "numpy", "3")
    assert "CUDA failed" in status.message
    assert rig.log.count("CUDA failed") == 1


@pytest.mark.gpu
def test_cuda_exits_after_an_illegal_access(rig):
    cloud, _ = provoke_illegal_access(rig, "cuda")
    rig.send(cloud)
    assert rig.process.wait(PATIENCE) == 1
    assert "CUDA failed" in rig.log
