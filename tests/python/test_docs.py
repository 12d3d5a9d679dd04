"""The manual's examples run, its signatures are the real ones, and its links lead somewhere."""

import inspect
import re
from pathlib import Path

import pytest

import percept_runtimes
import torch_percept as tp
from manual import index, performance
from support.drop_ins import project_module
from support.routes import library

ROOT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
BLOCKS = [
    (path.name, code)
    for path, text in PAGES.items()
    for code in re.findall(r"```python\n(.*?)```", text, re.S)
]


@pytest.mark.parametrize(
    ("page", "code"), [pytest.param(*b, id=b[0]) for b in BLOCKS if "import " in b[1]]
)
@pytest.mark.usefixtures("own_imports")
def test_example_runs(page, code):
    if page == "runtimes.md":
        library(percept_runtimes.tvm_library)
    exec(compile(code, page, "exec"), {"__name__": "example"})


def test_the_import_lines_work(monkeypatch):
    for name in ("cotracker.blocks", "model_utils"):
        project_module(monkeypatch, f"cotracker.models.core.{name}")
    lines = re.findall(r"`(from torch_percept.* import .*)`", PAGES[ROOT / "README.md"])
    assert len(lines) > 5
    exec("\n".join(lines), {})


def test_the_index_is_current():
    assert PAGES[index.PAGE] == index.text()


@pytest.mark.parametrize("page", performance.PAGES, ids=lambda path: path.name)
def test_the_figures_are_those_of_the_stored_results(page):
    assert "<!-- table: " in PAGES[page]
    assert PAGES[page] == performance.filled(PAGES[page])


def test_signatures_are_the_real_ones():
    pattern = r"^(?:\w+ = )?tp\.(\w+)\((.*?)\)(?: *#[^\n]*)?$"
    shown = [
        found
        for _, code in BLOCKS
        if "import " not in code
        for found in re.findall(pattern, code, re.S | re.M)
    ]
    assert len(shown) > 10
    for name, parameters in shown:
        documented = inspect.signature(
            eval(f"lambda {' '.join(parameters.split())}: 0")
        ).parameters.values()
        real = inspect.signature(getattr(tp, name)).parameters.values()
        assert list(documented) == [p.replace(annotation=p.empty) for p in real], name


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", PAGES[page], flags=re.S)
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        assert not heading or re.search(rf"(?im)^#+ {heading.replace('-', '.')}$", PAGES[target])
