from functools import partial

import pytest


@pytest.fixture
def process(capsys, caplog, tmp_path, monkeypatch):
    """Runs `gpu_cloud process` in `tmp_path`."""
    from test.tools.recordings import command  # skips where the `tools` extra is missing

    monkeypatch.chdir(tmp_path)
    return partial(command, capsys, caplog, "process")
