"""The outcome of one check, and the way to run a check that might crash."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal, NamedTuple

_PATIENCE = 180  # seconds; a small board compiles the kernels slowly


class Finding(NamedTuple):
    """`FAIL` is broken; `warn` works within limits; `skip` does not apply to this machine."""

    check: str
    level: Literal["ok", "skip", "warn", "FAIL"]
    detail: str
    fix: str = ""


def ask_child(*arguments: str) -> dict[str, Any]:
    """The JSON that another Python prints last, or `error` with the last words before it died."""
    root = str(Path(__file__).resolve().parents[3])
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), root]))
    try:
        child = subprocess.run(
            [sys.executable, *arguments],
            env={**os.environ, "PYTHONPATH": path},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        return {"error": f"no answer in {_PATIENCE} s"}
    answers = [line for line in child.stdout.splitlines() if line.startswith('{"')]
    if child.returncode == 0 and answers:
        return dict(json.loads(answers[-1]))
    lines = child.stderr.strip().splitlines()
    cause = next((line for line in reversed(lines) if "Error" in line), lines[-1] if lines else "")
    if child.returncode < 0:
        cause = f"killed by signal {-child.returncode} {cause}"
    return {"error": cause.strip()[:400] or f"exit status {child.returncode}"}


def version_of(text: str) -> tuple[int, ...]:
    """(1, 26) from 1.26.4."""
    return tuple(int(part) for part in text.split(".")[:2] if part.isdigit())
