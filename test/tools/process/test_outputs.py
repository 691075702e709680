"""Nothing is deleted that the command did not write or was not told to replace."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Pipeline
from test.support import ROOT
from test.tools.recordings import drive

POINT = np.float32([1, 2, 3, 4]).tobytes()


@pytest.fixture(autouse=True)
def scans(process):
    write({"in/0.bin": POINT})


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def on_disk(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def during_the_run(monkeypatch, action):
    real = Pipeline.steps
    monkeypatch.setattr(Pipeline, "steps", lambda *a, **k: (action(), real(*a, **k))[1])


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize(
    "name", ["monday.mcap", "home.tar.zstd", "firmware.bin", "mesh.ply", "more/1.bin"]
)
def test_force_refuses_a_folder_that_holds_anything_else(process, recording, name):
    drive(1).save(Path("out")) if recording else write({"out/0.bin": POINT})
    write({f"out/{name}": b"sixteen letters!"})
    before, run = on_disk(), process("in", "out", "--force")
    assert run.status == 1 and f"holds {name.split('/')[0]}" in run.err and on_disk() == before


@pytest.mark.parametrize("options", [(), ("--force",)])
def test_what_appears_during_the_run_stays(process, monkeypatch, options):
    write({"out/old.bin": POINT, "out/edited.bin": POINT} if options else {})
    theirs = {"out/results/notes.txt": b"work", "out/edited.bin": POINT * 2}
    during_the_run(monkeypatch, lambda: write(theirs))
    assert process("in", "out", *options).status == 0
    assert on_disk("out") == {**theirs, "out/0.bin": POINT}


@pytest.mark.parametrize(("source", "output"), [("in", "out"), ("in/0.bin", "out/0.bin")])
def test_a_name_taken_during_the_run_costs_neither_side(process, monkeypatch, source, output):
    during_the_run(monkeypatch, lambda: write({"out/0.bin": b"theirs"}))
    run = process(source, output)
    kept = Path(run.err.split()[-1])
    assert run.status == 1 and Path("out/0.bin").read_bytes() == b"theirs"
    assert (kept / "0.bin" if kept.is_dir() else kept).read_bytes() == POINT


@pytest.mark.parametrize("options", [(), ("--force",)])
def test_a_folder_stays_the_same_folder(process, monkeypatch, options):
    """As a mount point has to, whose parent may be another disk or read-only."""
    Path("out").mkdir()
    write({"out/old.bin": POINT} if options else {})
    held, beside = os.open("out", os.O_RDONLY), []
    during_the_run(monkeypatch, lambda: beside.extend(os.listdir()))
    assert process("in", "out", *options).status == 0
    assert os.listdir(held) == ["0.bin"] and sorted(beside) == ["in", "out"]
    os.close(held)


def test_a_hang_up_under_nohup_is_ignored(process, monkeypatch, request):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, inherited))
    during_the_run(monkeypatch, lambda: signal.raise_signal(signal.SIGHUP))
    assert process("in", "out").status == 0


def test_too_little_memory_is_one_line(process, monkeypatch):
    during_the_run(monkeypatch, lambda: np.empty(1 << 60, np.uint8))
    run = process("in", "out")
    assert run.status == 1 and "out of memory" in run.err and os.listdir() == ["in"]


@pytest.mark.parametrize("output", ["out.db3", "out.mcap", "out --format laz"])
def test_a_full_disk_is_one_line(output):
    drive().save(Path("bag"))
    before = on_disk()
    run = subprocess.run(
        [
            sys.executable,
            "-Bm",
            "gpu_cloud_node",
            "process",
            "bag",
            *output.split(),
            "--quiet",
            "--set=backend=numpy",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1 and run.stderr.count("\n") == 1, run.stderr
    assert "cannot write out" in run.stderr and on_disk() == before


def test_force_keeps_a_file_of_zeros(process):
    write({"out/0.bin": POINT, "out/eeprom.bin": bytes(4096)})
    before, run = on_disk(), process("in", "out", "--force")
    assert run.status == 1 and "holds eeprom.bin" in run.err and on_disk() == before


def test_a_database_is_not_written_beside_an_old_journal(process):
    write({"out.db3": b"old", "out.db3-wal": b"a killed recorder's last messages"})
    run = process(drive(1).save(Path("drive")), "out.db3", "--force")
    assert run.status == 1 and "out.db3-wal" in run.err and Path("out.db3").read_bytes() == b"old"


def test_force_repeats_a_run_whose_trajectory_is_in_out(process):
    arguments = drive(2).save(Path("drive")), "out", "--trajectory", "out/path.tum"
    assert process(*arguments).status == 0
    first = on_disk("out")
    assert process(*arguments, "--force").status == 0 and on_disk("out") == first
