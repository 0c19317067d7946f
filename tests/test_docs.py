import re
import runpy

import pytest

from helpers import ROOT
from numpy_calls import COMPILING, EAGER_ONLY

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pages
def test_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names, printed = {"__name__": "page"}, ""
    text = page.read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            cell = tmp_path / f"cell{len(list(tmp_path.glob('cell*')))}.py"  # so that it has source
            cell.write_text(block, encoding="utf-8")
            exec(compile(block, cell, "exec"), names)
            printed = capsys.readouterr().out
        elif language == "output":
            for excerpt in block.split("...\n"):
                assert excerpt in printed


@pages
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    files = dict(re.findall(r"^\[(\w+)\]: (\S+)", text, re.MULTILINE))
    for name, key in re.findall(r"\[`(\w+)`\]\[(\w+)\]", text):
        assert name in (page.parent / files[key]).read_text(encoding="utf-8")


def test_the_list_of_supported_functions_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs/make_supported.py"))["page"](EAGER_ONLY, COMPILING)
    assert page == (ROOT / "docs/supported.md").read_text(encoding="utf-8")
