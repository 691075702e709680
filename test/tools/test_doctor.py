"""The verdicts on facts from many machines, and the whole command on this one."""

import os
import subprocess
import sys

import pytest

from gpu_cloud_node.environment import PROFILE_VARIABLES, share_path
from gpu_cloud_node.stages import STAGES
from gpu_cloud_node.tools.cli import main
from gpu_cloud_node.tools.doctor import gpu, packages, ros, transport, trials
from gpu_cloud_node.tools.doctor.finding import ask_child
from test.support import ROOT

A_GPU = {"status": 0, "cuda": [12, 4], "devices": ["Orin"]}
JAZZY = {
    "distro": "jazzy",
    "wheels": False,
    "rmw": "rmw_fastrtps_cpp",
    "path": "/opt/ros/jazzy/lib/rclpy/__init__.py",
    "missing": [],
}
SHIPPED = str(share_path("config/fastdds.xml"))
OLD, NEW = PROFILE_VARIABLES


def check(finding, level, words=""):
    assert finding.level == level and words in f"{finding.detail} {finding.fix}"
    assert bool(finding.fix) == (level in ("warn", "FAIL"))


@pytest.mark.parametrize(
    ("facts", "hardware", "device", "required", "level", "words"),
    [
        ({"absent": True}, False, 0, False, "skip", "NumPy"),
        ({"absent": True}, False, 0, True, "FAIL", "no NVIDIA GPU"),
        ({"absent": True}, True, 0, False, "FAIL", "--gpus all"),
        ({**A_GPU, "status": 100}, True, 0, False, "FAIL", "CUDA_VISIBLE_DEVICES"),
        ({**A_GPU, "status": 999}, True, 0, False, "FAIL", "nvidia_uvm"),
        (A_GPU, True, 1, False, "FAIL", "0 (Orin)"),
        (A_GPU, False, 0, True, "ok", "Orin, for CUDA up to 12.4"),
    ],
)
def test_driver(facts, hardware, device, required, level, words):
    check(gpu.judge_driver(facts, hardware, device, required), level, words)


@pytest.mark.parametrize(
    ("installed", "numpy", "cuda", "level", "words"),
    [
        ({}, "1.26.4", None, "skip", ""),
        ({}, "1.26.4", 13, "FAIL", '"cupy-cuda12x==13.*"'),
        ({}, "1.21.5", 11, "FAIL", '"cupy-cuda11x==13.*" "numpy==1.23.5"'),
        ({}, "1.21.5", 12, "FAIL", '"cupy-cuda12x==13.*" "numpy==1.23.5"'),
        ({"cupy-cuda12x": "14.0.1"}, "1.26.4", 12, "FAIL", '"numpy==1.26.4"'),
        ({"cupy-cuda12x": "14.0.1"}, "1.26.4", None, "warn", "needs NumPy 2.0"),
        ({"cupy-cuda12x": "12.3.0"}, "2.1.0", 12, "FAIL", "==14.*"),
        ({"cupy-cuda13x": "14.0.1"}, "2.1.0", 12, "FAIL", "driver for CUDA 13"),
        ({"cupy": "13.6.0", "cupy-cuda12x": "13.6.0"}, "2.1.0", 12, "FAIL", "uninstall cupy cupy-"),
        ({"cupy-cuda12x": "13.6.0"}, "1.26.4", 13, "ok", ""),
    ],
)
def test_cupy(installed, numpy, cuda, level, words):
    check(packages.judge_cupy(installed, numpy, cuda), level, words)


@pytest.mark.parametrize(
    ("installed", "numpy", "cuda", "wanted"),
    [
        ({}, "1.21.5", 12, '"cupy-cuda12x==13.*" "numpy==1.23.5"'),
        ({}, "1.26.4", 13, '"cupy-cuda13x==13.*" "numpy==1.26.4"'),
        ({}, "2.2.6", 13, '"cupy-cuda13x==14.*" "numpy==2.2.6"'),
        ({"cupy-cuda12x": "13.6.0"}, "1.26.4", 13, '"cupy-cuda13x==13.*" "numpy==1.26.4"'),
    ],
)
def test_a_jetson_gets_the_cupy_of_its_jetpack_and_no_second_nvrtc(installed, numpy, cuda, wanted):
    finding = packages.judge_cupy(installed, numpy, cuda, jetson=True)
    assert finding.level == "FAIL" and finding.fix.endswith(f"pip install {wanted}")


WRAPPED = """
try:
    raise ImportError("libcudart.so.12: cannot open shared object file")
except ImportError as error:
    raise ImportError("Failed to import CuPy. " + "General advice. " * 50) from error
"""


@pytest.mark.parametrize(
    ("cupy", "cause", "fix"),
    [
        ("import scipy", "imports scipy, which fails: ValueError: numpy.dtype", "--upgrade scipy"),
        (WRAPPED, "does not import: ImportError: libcudart.so.12", '13.*" "numpy==1.23.5"'),
        ("import os; os.abort()", "does not import: killed by signal 6", "pip uninstall cupy-"),
    ],
    ids=["scipy", "toolkit", "crash"],
)
def test_a_failed_import_is_blamed_on_its_cause(tmp_path, monkeypatch, cupy, cause, fix):
    (tmp_path / "cupy.py").write_text(cupy)
    (tmp_path / "scipy.py").write_text("raise ValueError('numpy.dtype size changed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    loading = ask_child("-m", "gpu_cloud_node.tools.doctor.probes", "load", "cupy")
    finding = packages.judge_cupy({"cupy-cuda12x": "12.3.0"}, "1.21.5", 12, loading=loading)
    assert finding.level == "FAIL" and cause in finding.detail and fix in finding.fix


def test_scipy():
    check(packages.judge_scipy({"absent": True}, "1.26.4"), "skip")
    check(packages.judge_scipy({"absent": False}, "1.26.4"), "ok")
    check(packages.judge_scipy({"error": "dtype"}, "1.26.4"), "FAIL", 'scipy "numpy==1.26.4"')


def test_only_an_error_about_the_compiler_is_blamed_on_it():
    cupy = {"cupy-cuda13x": "13.6.0"}
    other = gpu.judge_kernels({"error": "ValueError: numpy.dtype size changed"}, cupy)
    assert other.level == "FAIL" and "nvrtc" not in " ".join(other).lower()
    check(gpu.judge_kernels({"error": "no libnvrtc.so.13"}, cupy), "FAIL", "nvrtc==13.*")
    check(gpu.judge_kernels({"error": "no libnvrtc.so.13"}, cupy, jetson=True), "FAIL", "jetpack")


def test_kernels_that_fail_or_differ():
    cupy = {"cupy-cuda12x": "14.0.1"}
    check(gpu.judge_kernels({"error": "no libnvrtc.so.12"}, cupy), "FAIL", "[ctk]")
    check(gpu.judge_kernels({"trials": 4, "differing": 1}, cupy), "FAIL", "1 of 4")


@pytest.mark.parametrize(
    ("changes", "level", "words"),
    [
        ({}, "ok", "jazzy with rmw_fastrtps_cpp"),
        ({"distro": "", "error": "No module named 'rclpy'"}, "warn", "install ROS 2"),
        ({"error": "No module named 'rclpy'"}, "FAIL", "/opt/ros/jazzy/setup.bash"),
        ({"missing": ["tf2_msgs"]}, "warn", "ros-jazzy-tf2-msgs"),
        ({"missing": ["diagnostic_msgs"]}, "FAIL", "ros-jazzy-diagnostic-msgs"),
        ({"distro": "foxy"}, "warn", "foxy"),
    ],
)
def test_ros(changes, level, words):
    check(ros.judge_ros({**JAZZY, **changes}), level, words)


def test_numpy_against_the_distribution():
    check(ros.judge_numpy("1.26.4", JAZZY), "ok")
    check(ros.judge_numpy("2.1.0", JAZZY), "FAIL", "numpy<2")
    check(ros.judge_numpy("2.1.0", {**JAZZY, "wheels": True}), "ok")
    check(ros.judge_numpy("1.19.5", JAZZY), "FAIL", "too old")


@pytest.mark.parametrize(
    ("environ", "rmw", "distro", "level", "words"),
    [
        ({}, "rmw_fastrtps_cpp", "jazzy", "warn", f"export {OLD}={SHIPPED}"),
        ({}, "rmw_fastrtps_cpp", "kilted", "warn", f"export {NEW}={SHIPPED}"),
        ({OLD: SHIPPED}, "rmw_fastrtps_cpp", "jazzy", "ok", ""),
        ({NEW: SHIPPED}, "rmw_fastrtps_cpp", "jazzy", "FAIL", "ignores"),
        ({OLD: "/no/such.xml"}, "rmw_fastrtps_cpp", "jazzy", "FAIL", "No such file"),
        ({}, "rmw_cyclonedds_cpp", "jazzy", "warn", "CYCLONEDDS_URI"),
        ({}, "rmw_zenoh_cpp", "kilted", "skip", ""),
    ],
)
def test_profile(environ, rmw, distro, level, words):
    check(transport.judge_profile(environ, rmw, distro), level, words)


@pytest.mark.parametrize(
    ("old", "new", "level", "words"),
    [
        ("</profiles>", "", "FAIL", "not a valid profile"),
        ('is_default_profile="true"', "", "warn", "ROS ignores it"),
        ("<segment_size>", "<segment_size>-", "warn", "segment_size"),
    ],
)
def test_a_profile_of_the_users_own(tmp_path, old, new, level, words):
    (tmp_path / "a.xml").write_text(share_path("config/fastdds.xml").read_text().replace(old, new))
    check(transport.judge_profile({OLD: str(tmp_path / "a.xml")}, "", "jazzy"), level, words)


def test_loopback_only_stays_loopback_only():
    def judged(profile):
        environ = {"ROS_LOCALHOST_ONLY": "1", OLD: profile and str(share_path(profile))}
        return transport.judge_profile(environ, "rmw_fastrtps_cpp", "humble")

    assert judged("").fix.endswith("fastdds_localhost.xml")
    check(judged("config/fastdds.xml"), "FAIL", "opens the network")
    assert judged("config/fastdds.xml").fix.endswith("fastdds_localhost.xml")
    check(judged("config/fastdds_localhost.xml"), "ok")


def test_sockets_and_shared_memory(tmp_path):
    check(transport.judge_sockets(tmp_path), "skip")
    (tmp_path / "wmem_max").write_text(f"{2**30}\n")
    for size, level, words in ((212992, "warn", "sysctl -w net.core.rmem_max="), (2**30, "ok", "")):
        (tmp_path / "rmem_max").write_text(f"{size}\n")
        check(transport.judge_sockets(tmp_path), level, words)
    check(transport.judge_shared_memory(64 << 20, "rmw_fastrtps_cpp"), "FAIL", "--shm-size")
    check(transport.judge_shared_memory(64 << 20, ""), "warn")
    check(transport.judge_shared_memory(1 << 30, "rmw_fastrtps_cpp"), "ok")
    check(transport.judge_shared_memory(64 << 20, "rmw_cyclonedds_cpp"), "skip")
    check(transport.judge_sockets(tmp_path, "rmw_zenoh_cpp"), "skip")


def test_the_trials_run_every_stage(monkeypatch):
    ran = set()

    def noting(stage, method):
        return lambda *args: ran.add(stage) or method(*args)

    for stage in STAGES:
        name = "run" if hasattr(stage, "run") else "move"
        monkeypatch.setattr(stage, name, noting(stage, getattr(stage, name)))
    assert trials.compare("numpy", "0")["differing"] == 0
    assert ran == set(STAGES)


@pytest.mark.gpu
def test_the_trials_agree_on_cuda():
    answer = trials.compare("cuda", "0")
    assert answer["differing"] == 0 and answer["trials"] > len(STAGES)


def test_a_probe_that_dies_is_an_answer():
    assert "signal 9" in ask_child("-c", "import os; os.kill(os.getpid(), 9)")["error"]
    assert ask_child("-c", "import no_such")["error"].endswith("No module named 'no_such'")


def test_the_command_fails_on_a_fault_without_importing_ros():
    script = (
        "import sys; from gpu_cloud_node.tools.cli import main; "
        "print(main(['doctor']), 'rclpy' in sys.modules)"
    )
    environment = {**os.environ, **dict.fromkeys(PROFILE_VARIABLES, "/no/such.xml")}
    out = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, cwd=ROOT, text=True
    )
    assert out.endswith("1 False\n") and "FAIL  DDS profile" in out and "fix: export" in out
    for name in ("Driver", "CuPy", "NVRTC", "NumPy", "ROS", "Sockets", "/dev/shm"):
        assert f" {name} " in out


@pytest.mark.real_gpu
def test_the_kernels_run_on_a_real_gpu(capsys):
    main(["doctor", "--require-gpu"])
    out = capsys.readouterr().out
    assert all(f"ok    {name}" in out for name in ("Driver", "CuPy", "NVRTC")), out
