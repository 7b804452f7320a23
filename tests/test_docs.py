"""Every example in the manual and in the docstrings runs. A text block after an example is its output."""

import doctest
import importlib
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

import fastreg as fr

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("fastreg/**/*.py"))
    if ">>>" in path.read_text("utf-8")
]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_examples_run_and_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    for number, (code, shown) in enumerate(EXAMPLE.findall(page.read_text("utf-8"))):
        # Numba's cache needs a function's source file and module.
        (path := tmp_path / f"example{number}.py").write_text(code, "utf-8")
        exec(compile(code, path, "exec"), vars(module))
        printed = capsys.readouterr().out
        assert not shown or printed == shown


@pytest.mark.parametrize("name", MODULES)
def test_a_module_s_docstring_examples_hold(name):
    results = doctest.testmod(importlib.import_module(name))
    assert (results.failed, results.attempted > 0) == (0, True)


def test_the_front_page_lists_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/index.md").read_text("utf-8")))
    assert linked | {"index.md"} == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_site_s_menu_lists_every_page():
    listed = set(re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_reference_has_every_public_name():
    entries = set(re.findall(r"^::: (\S+)$", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE))
    named = {entry.rpartition(".")[2] for entry in entries}
    # An entry for a module covers all that the module defines.
    covered = {name for name in fr.__all__ if getattr(getattr(fr, name), "__module__", None) in entries}
    assert set(fr.__all__) - named - covered == set()
