"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from test.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/results.md").read_text(), re.S)
    names = {}
    exec(example, names)
    assert names["deskewed"].stats.deskew == "corrected"
    assert len(names["merged"].cloud) == len(names["result"].cloud) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
