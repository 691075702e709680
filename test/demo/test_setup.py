"""The Makefile's choice of GPU packages."""

import re
import runpy

import pytest

from test.support import ROOT

gpu_packages = runpy.run_path(str(ROOT / "requirements/install.py"))["gpu_packages"]


@pytest.mark.parametrize(
    ("cuda", "numpy", "jetson", "cupy", "nvrtc"),
    [
        (13, "1.26.4", False, "cupy-cuda12x==13.", "cu12"),
        (12, "1.21.5", False, "cupy-cuda12x==13.", "cu12"),
        (11, "1.26.4", False, "cupy-cuda11x==13.", "cu11"),
        (12, "1.21.5", True, "cupy-cuda12x==13.", None),
        (13, "1.26.4", True, "cupy-cuda13x==13.", None),
        (13, "2.3.5", False, "cupy-cuda12x[ctk]==14.", None),  # that extra brings NVRTC
        (13, "2.3.5", True, "cupy-cuda13x==14.", None),
        (11, "2.2.6", False, "cupy-cuda11x==13.", "cu11"),
    ],
)
def test_cupy_fits_the_driver_and_numpy(cuda, numpy, jetson, cupy, nvrtc):
    packages = gpu_packages(cuda, numpy, jetson)
    assert packages[0].startswith(cupy)
    assert ("numpy==1.23.5" in packages) == (numpy == "1.21.5")  # CuPy 13 needs NumPy 1.22
    found = [p.partition("==")[0] for p in packages if "nvrtc" in p]
    assert found == ([f"nvidia-cuda-nvrtc-{nvrtc}"] if nvrtc else [])


def test_package_xml_names_every_package_that_a_launch_file_starts():
    launched = " ".join(path.read_text() for path in ROOT.glob("launch/*.py"))
    others = set(re.findall(r'package="(\w+)"', launched)) - {"gpu_cloud_node"}
    declared = re.findall(r"<exec_depend>(.*?)<", (ROOT / "package.xml").read_text())
    assert others and others <= set(declared)


def test_nothing_is_installed_without_a_driver():
    assert gpu_packages(0, "1.26.4", False) == []
