"""What sections yield, and the Markdown and JSON made of it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from gpu_cloud_node.tools.bench.display import Cell, markdown, text


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]] = field(default_factory=list)


@dataclass
class Note:
    text: str


@dataclass
class Failure:
    """A wrong output, or a section that did not finish."""

    text: str


@dataclass
class Target:
    name: str
    value: float | None  # None where a peer or the GPU is missing, or an output is wrong
    bound: Literal["at least", "at most"]
    limit: float
    unit: str = "x"

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        met = self.value >= self.limit if self.bound == "at least" else self.value <= self.limit
        return "met" if met else "MISSED"

    def row(self) -> list[Cell]:
        value = None if self.value is None else text(self.value) + self.unit
        return [self.name, f"{self.bound} {self.limit:g}{self.unit}", value, self.verdict]


Item = Table | Note | Failure | Target


def ratio(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a / b


class Report:
    """Prints and saves each item as it comes, so that an interrupted run keeps its figures."""

    def __init__(self, folder: Path) -> None:
        self.tables: list[Table] = []
        self._folder = folder
        self._targets: list[Target] = []
        self._failures: list[str] = []
        self._records: dict[str, list[dict[str, Any]]] = {}
        self._markdown = ""

    @property
    def failed(self) -> bool:
        return bool(self._failures)

    def add(self, section: str, item: Item) -> None:
        if section not in self._records:
            self._write(f"## {section.capitalize()}")
        record = {"kind": type(item).__name__.lower(), **asdict(item)}
        if isinstance(item, Table):
            self.tables.append(item)
            self._write(f"{item.title}\n\n{markdown(item.header, item.rows)}")
        elif isinstance(item, Target):
            self._targets.append(item)
            record["verdict"] = item.verdict
        elif isinstance(item, Failure):
            self._failures.append(f"- {section}: {item.text.splitlines()[0]}")
            self._write(f"FAILED: {item.text}")
        else:
            self._write(item.text)
        self._records.setdefault(section, []).append(record)
        (self._folder / "results.json").write_text(json.dumps(self._records, indent=1) + "\n")

    def finish(self) -> None:
        if self._targets:
            rows = [target.row() for target in self._targets]
            self._write(
                "## Targets\n\n" + markdown(["Figure", "Target", "Result", "Verdict"], rows)
            )
        if self._failures:
            self._write("## Failures\n\n" + "\n".join(self._failures))

    def _write(self, block: str) -> None:
        print(block, end="\n\n", flush=True)
        self._markdown += block + "\n\n"
        (self._folder / "results.md").write_text(self._markdown)
