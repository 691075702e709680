"""The kernels compile for real devices. NVRTC needs no GPU, so this runs everywhere."""

import ctypes
import os
import re

import pytest

from gpu_cloud_node.backends.cuda import load_nvrtc_wheels
from gpu_cloud_node.backends.cuda.source import OPTIONS, stage_source
from gpu_cloud_node.matching import kernels
from gpu_cloud_node.memory.grid import kernels as grid_kernels
from gpu_cloud_node.memory.localization import kernels as localization_kernels
from gpu_cloud_node.stages import STAGES

# These use float32 only on the ground's grid, whose whole units cannot give a denormal.
ON_WHOLE_NUMBERS = ("cells_", "links_", "terrain_", "plane_sums", "rays")
# These use float32 only to skip far points, with a margin that is far wider than a denormal.
WITH_A_MARGIN = {"neighbor_tree", "normals", "outliers_radius", "outliers_distances"}


@pytest.fixture(scope="module")
def nvrtc():
    for library in load_nvrtc_wheels():
        return library
    stop = pytest.fail if os.environ.get("GPU_CLOUD_REQUIRE_NVRTC") else pytest.skip
    stop("no NVRTC wheel: pip install nvidia-cuda-nvrtc-cu12")


def compile_kernels(nvrtc, text, architecture):
    """NVRTC's status, its log and the PTX."""
    program = ctypes.c_void_p()
    source = text.encode()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"all.cu", 0, None, None) == 0
    options = [o.encode() for o in (*OPTIONS, "-ftz=true", f"-arch={architecture}")]
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )

    def text(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.value.decode()

    return status, text("ProgramLog"), text("PTX")


@pytest.mark.parametrize("architecture", ["sm_87", "sm_89"], ids=["jetson_orin", "rtx_40"])
def test_every_kernel_compiles_without_warnings(nvrtc, architecture):
    status, log, ptx = compile_kernels(nvrtc, stage_source(STAGES).text, architecture)
    assert status == 0 and not log, log
    assert sorted(re.findall(r"\.entry (\w+)", ptx)) == sorted(stage_source(STAGES).kernels)
    assert "fma." not in ptx, "a fused multiply-add rounds differently from NumPy"
    flushing = {code.split("(")[0] for code in ptx.split(".entry ") if ".ftz" in code}
    flushing.discard("unproject")  # it redoes a flushed product, which test_depth.py checks
    flushing = {kernel for kernel in flushing if not kernel.startswith(ON_WHOLE_NUMBERS)}
    assert not flushing - WITH_A_MARGIN, "these flush denormals, which NumPy keeps"


@pytest.mark.parametrize("architecture", ["sm_87", "sm_89"], ids=["jetson_orin", "rtx_40"])
def test_the_kernels_of_registration_compile_without_warnings(nvrtc, architecture):
    status, log, _ = compile_kernels(nvrtc, kernels.source().text, architecture)
    assert status == 0 and not log, log


def test_the_kernels_of_localization_compile_without_warnings(nvrtc):
    status, log, _ = compile_kernels(nvrtc, localization_kernels.source().text, "sm_87")
    assert status == 0 and not log, log


def test_the_grids_kernels_compile_without_warnings_or_float64(nvrtc):
    status, log, ptx = compile_kernels(nvrtc, grid_kernels.source().text, "sm_87")
    assert status == 0 and not log, log
    assert "fma." not in ptx and ".f64" not in ptx
