"""The driver, CuPy and NVRTC."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from .finding import Finding, ask_child, version_of

_PROBES = f"{__package__}.probes"
_NO_DEVICE, _STUB_LIBRARY = 100, 34  # CUresult
_INSTALL_DRIVER = (
    "install NVIDIA's driver (Ubuntu: sudo ubuntu-drivers install; Jetson: JetPack) and reboot; "
    "start a container with --gpus all"
)


def check_gpu(device: int, required: bool) -> Iterator[Finding]:
    facts = ask_child("-m", _PROBES, "driver")
    driver = judge_driver(facts, has_nvidia_hardware(), device, required)
    yield driver
    cuda = facts["cuda"][0] if driver.level == "ok" else None
    cupy = judge_cupy(installed_cupy(), np.__version__, cuda)
    yield cupy
    if driver.level == "ok" and cupy.level == "ok":
        answer = ask_child("-m", _PROBES, "kernels", "cuda", str(device))
        yield judge_kernels(answer, installed_cupy())
    else:
        yield Finding("NVRTC", "skip", "running the kernels needs a GPU and CuPy")
        yield judge_numpy_backend(ask_child("-m", _PROBES, "kernels", "numpy", "0"))


def has_nvidia_hardware() -> bool:
    for card in Path("/sys/bus/pci/devices").glob("*"):
        with suppress(OSError):
            vendor, kind = ((card / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith("0x10de") and kind.startswith("0x03"):
                return True
    return Path("/etc/nv_tegra_release").exists()


def installed_cupy() -> dict[str, str]:
    """Versions by distribution, such as cupy-cuda12x."""
    found = {}
    for name in ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x"):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def judge_driver(facts: Mapping[str, Any], hardware: bool, device: int, required: bool) -> Finding:
    if "error" in facts:
        return Finding("Driver", "FAIL", f"it does not load: {facts['error']}", _INSTALL_DRIVER)
    status = facts.get("status")
    if facts.get("absent") or status in (_NO_DEVICE, _STUB_LIBRARY):
        if not hardware and not required:
            return Finding("Driver", "skip", "no NVIDIA GPU; NumPy gives the same bytes on the CPU")
        if status == _NO_DEVICE:
            fix = "unset CUDA_VISIBLE_DEVICES and check nvidia-smi; a container needs --gpus all"
            return Finding("Driver", "FAIL", "the driver shows this process no GPU", fix)
        where = "an NVIDIA GPU is fitted, but" if hardware else "no NVIDIA GPU found, and"
        return Finding("Driver", "FAIL", f"{where} there is no driver (libcuda)", _INSTALL_DRIVER)
    if status:
        fix = "reboot, as a driver update needs; after suspend, reloading nvidia_uvm is enough"
        return Finding("Driver", "FAIL", f"it fails to start, with CUDA error {status}", fix)
    devices, (major, minor) = facts["devices"], facts["cuda"]
    if not 0 <= device < len(devices):
        listed = ", ".join(f"{number} ({name})" for number, name in enumerate(devices))
        return Finding("Driver", "FAIL", f"there is no GPU {device}", f"choose one of {listed}")
    return Finding("Driver", "ok", f"{devices[device]}, for CUDA up to {major}.{minor}")


def judge_cupy(installed: Mapping[str, str], numpy: str, cuda: int | None) -> Finding:
    """`cuda` is the newest major version that the driver runs, or None with no usable GPU."""
    if not installed and cuda is None:
        return Finding("CuPy", "skip", "not installed; only a GPU needs it")
    fault = _cupy_fault(installed, numpy, cuda)
    if not fault:
        ((name, version),) = installed.items()
        return Finding("CuPy", "ok", f"{name} {version}, which fits NumPy {numpy}")
    # Naming NumPy's version keeps pip from replacing the one that ROS was built against.
    series = 12 if version_of(numpy) < (1, 22) else 13
    wanted = f"cupy-cuda{11 if cuda == 11 else 12}x=={series}.*"
    if version_of(numpy) >= (2, 0) and cuda != 11:
        wanted = "cupy-cuda12x[ctk]==14.*"
    nvrtc = "" if "ctk" in wanted else f" {_nvrtc_wheel(wanted)}"
    fix = f'pip install "{wanted}" "numpy=={numpy}"{nvrtc}'
    if installed:
        fix = f"pip uninstall {' '.join(installed)} && {fix}"
    return Finding("CuPy", "warn" if cuda is None else "FAIL", fault, fix)


def _cupy_fault(installed: Mapping[str, str], numpy: str, cuda: int | None) -> str:
    if len(installed) != 1:
        return f"{' and '.join(installed)} overwrite each other" if installed else "not installed"
    ((name, version),) = installed.items()
    cupy = version_of(version)
    least = (2, 0) if cupy >= (14, 0) else (1, 22) if cupy >= (13, 0) else (1, 20)
    if version_of(numpy) < least:
        return f"CuPy {version} needs NumPy {least[0]}.{least[1]} or later, not {numpy}"
    if cupy < (13, 2) and version_of(numpy) >= (2, 0):
        return f"CuPy {version} is older than NumPy 2, and NumPy is {numpy}"
    built = re.search(r"cuda(\d+)x", name)
    if built and cuda is not None and int(built[1]) > cuda:
        return f"{name} needs a driver for CUDA {built[1]}, and this one is for {cuda}"
    return ""


def judge_kernels(answer: Mapping[str, Any], installed: Mapping[str, str]) -> Finding:
    if "error" not in answer:
        if answer["differing"]:
            detail = f"{answer['differing']} of {answer['trials']} results differ from NumPy's"
            return Finding("NVRTC", "FAIL", detail, "set backend: numpy, and report this output")
        detail = f"the kernels compile, run and give NumPy's bytes in {answer['trials']} trials"
        return Finding("NVRTC", "ok", detail)
    name, version = next(iter(installed.items()))
    wanted = _nvrtc_wheel(name)
    if version_of(version) >= (14, 0) and name != "cupy":
        wanted = f'"{name}[ctk]=={version}"'
    fix = f"pip install {wanted}, or put the CUDA toolkit's lib64 folder on LD_LIBRARY_PATH"
    if "memory" in answer["error"].lower():
        fix = "free GPU memory (nvidia-smi lists its users), or lower max_points"
    return Finding("NVRTC", "FAIL", f"the kernels do not run: {answer['error']}", fix)


def _nvrtc_wheel(cupy: str) -> str:
    if "cuda13x" in cupy:
        return '"nvidia-cuda-nvrtc==13.*"'
    return f"nvidia-cuda-nvrtc-cu{11 if 'cuda11x' in cupy else 12}"


def judge_numpy_backend(answer: Mapping[str, Any]) -> Finding:
    if "error" in answer or answer["differing"]:
        detail = answer.get("error", "two runs give different bytes")
        return Finding("CPU", "FAIL", detail, "reinstall NumPy, and SciPy if it is installed")
    return Finding("CPU", "ok", f"the NumPy backend runs all {answer['trials']} trials")
