"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from test.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_example(place):
    names = {}
    exec(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S)[place],
        names,
    )
    return names


def test_the_python_example_runs():
    names = run_example(0)
    assert names["deskewed"].stats.deskew == "corrected"
    assert len(names["merged"].cloud) == len(names["result"].cloud) > 0
    assert names["ranges"].min() == 1


@pytest.mark.real_gpu
def test_the_pytorch_example_runs():
    pytest.importorskip("torch")
    names = run_example(1)
    ranges = names["sweep"][:, :3].double().norm(dim=1)
    assert names["labels"].is_cuda and ((names["labels"] >= 0) == (ranges <= 50)).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
