"""The Makefile's environment is its own to replace; the user's is not."""

import runpy
import shutil
import subprocess

import pytest

from test.support import ROOT

prepare = runpy.run_path(str(ROOT / "requirements/install.py"))["prepare"]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_clean_removes_only_an_environment_that_make_created(tmp_path, monkeypatch):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    theirs.mkdir()
    monkeypatch.setattr("sys.executable", "false")  # as on Ubuntu without python3-venv
    for venv in (ours, theirs):
        with pytest.raises(SystemExit, match="python3-venv"):
            prepare(venv, "jazzy")
        command = ["make", "-f", ROOT / "Makefile", "clean", f"VENV={venv}"]
        subprocess.run(command, cwd=tmp_path, check=True)
    assert list(tmp_path.iterdir()) == [theirs]
