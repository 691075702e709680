"""Sets up the Makefile's environment: `python3 requirements/install.py VENV ROS GROUP`.

ROS is `sourced`, or the name of a set of pinned wheels. GROUP is `demo`, `test` or `lint`.
Uses only the standard library, and does nothing where the environment is up to date.
"""

import ctypes
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
TEST = ["-e", f"{ROOT}[test,tools]", "-r", str(HERE / "test.txt")]
GROUPS = {"demo": ["-e", str(ROOT)], "test": TEST, "lint": [*TEST, "-r", str(HERE / "lint.txt")]}


def driver_cuda() -> int:
    """The newest major version of CUDA that the NVIDIA driver runs; 0 without a driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value // 1000


def gpu_packages(cuda: int, numpy: str, jetson: bool) -> list[str]:
    """CuPy 14 needs NumPy 2, and only it has wheels for Python 3.14. `numpy` may be empty.

    A driver for CUDA 13 runs the CUDA 12 builds too.
    """
    if cuda < 11:
        return []
    if numpy.startswith("2.") and cuda > 11:
        return [f"cupy-cuda{cuda}x==14.2.0" if jetson else "cupy-cuda12x[ctk]==14.2.0"]
    if sys.version_info >= (3, 14):  # no CuPy has wheels for both this and such an old driver
        return []
    # CuPy 13 needs NumPy 1.22, and CuPy 12 the whole CUDA toolkit. Humble's modules run on 1.23.
    newer = ["numpy==1.23.5"] if numpy.startswith("1.21.") else []
    if jetson:  # JetPack has its own NVRTC, and a CuPy wheel has to match it
        return [f"cupy-cuda{cuda}x==13.6.0", *newer]
    if cuda == 11:
        return ["cupy-cuda11x==13.6.0", "nvidia-cuda-nvrtc-cu11==11.8.89", *newer]
    nvidia = ["nvidia-cuda-nvrtc-cu12==12.9.86", "nvidia-cuda-runtime-cu12==12.9.79"]
    return ["cupy-cuda12x==13.6.0", *nvidia, *newer]


def prepare(venv: Path, purpose: str) -> None:
    """An environment made here for another ROS, Python or folder is replaced. The user's is not."""
    made = venv / "made-for"
    if made.exists() and made.read_text() != purpose:
        shutil.rmtree(venv)
    if (venv / "bin" / "pip").exists():
        return
    if not venv.exists():  # marked first, because a failed creation leaves the folder behind
        venv.mkdir(parents=True)
        made.write_text(purpose)
    if subprocess.call([sys.executable, "-m", "venv", str(venv)]):
        sys.exit("cannot create a virtual environment; on Ubuntu: sudo apt install python3-venv")


def link_sourced_ros(venv: Path) -> None:
    """Unlike --system-site-packages, this also reaches a ROS that lives in an environment."""
    folders = [path for path in sys.path if path.endswith("-packages")]
    for site in venv.glob("lib/python*/site-packages"):
        (site / "ros.pth").write_text("\n".join(folders))


def main(venv: Path, ros: str, group: str) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("Python 3.10 or later is needed; name one with `make PYTHON=python3.12`")
    numpy = ""
    if ros == "sourced":
        try:
            import rclpy  # noqa: F401
            from numpy import __version__ as numpy
        except ImportError as error:
            sys.exit(
                f"{sys.executable} cannot use the sourced ROS ({error}); set PYTHON to ROS 2's "
                f"own, as in `make demo PYTHON=/usr/bin/python3`, or use a shell without ROS"
            )
        pins = [f"numpy=={numpy}"]  # ROS's compiled modules were built against this one
    elif not (HERE / f"{ros}.lock").exists():
        pinned = ", ".join(sorted(path.stem for path in HERE.glob("*.lock")))
        sys.exit(f"there are no wheels for ROS={ros}; source it and leave ROS out, or use {pinned}")
    elif (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit(
            "the ROS wheels are for Linux on x86-64; elsewhere, install and source ROS 2 first"
        )
    else:
        pins = ["-r", str(HERE / f"{ros}.txt"), "-c", str(HERE / f"{ros}.lock")]
    gpu = gpu_packages(driver_cuda(), numpy, os.path.exists("/etc/nv_tegra_release"))
    if any(package.startswith("numpy==") for package in gpu):
        pins = []

    prepare(venv, repr((ros, numpy, sys.version, str(ROOT))))
    if ros == "sourced":
        link_sourced_ros(venv)
    files = [ROOT / "setup.py", *sorted(HERE.glob("*.txt")), *sorted(HERE.glob("*.lock"))]
    digest = hashlib.sha256(b"".join([*map(Path.read_bytes, files), repr(pins + gpu).encode()]))
    stamp = venv / f"installed-{group}"
    if stamp.exists() and stamp.read_text() == digest.hexdigest():
        return
    print(f"Installing into {venv}: ROS {ros}, {gpu[0] if gpu else 'no usable GPU'}", flush=True)
    pip = [
        str(venv / "bin" / "python"),
        "-m",
        "pip",
        "install",
        "-qq",
        "--disable-pip-version-check",
    ]
    if subprocess.call([*pip, *pins, *GROUPS[group], *gpu]):
        sys.exit("pip failed; its message is above")
    stamp.write_text(digest.hexdigest())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
