"""The docs' code runs, their quoted output is current, and their links resolve."""

import re
import shlex
import shutil
import sys

import pytest

import hyprl_envs
import hyprl_spec

from .processes import EXAMPLES, ROOT, Python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(hltl|python|csv|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CODE_BLOCK.search(page.read_text())],
    ids=lambda page: page.stem,
)
def test_page_code_blocks_run(page, hyprl, tmp_path, monkeypatch):
    """A block that starts with a file name is saved. Quoted output must appear in order."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    shutil.copy(EXAMPLES / "relay.py", tmp_path)
    for language, text in CODE_BLOCK.findall(page.read_text()):
        if name := re.match(r"# (\S+\.\w+)\n", text):
            (tmp_path / name[1]).write_text(text)
        elif language == "python":
            exec(compile(text, page, "exec"), {})
        elif language == "hltl":
            assert hyprl_spec.outline(text).clauses
        else:
            for command, *expected_lines in map(str.splitlines, text.split("$ hyprl ")[1:]):
                _, output, errors = hyprl(*shlex.split(command))
                output_lines = iter(output.splitlines())
                assert all(line in output_lines for line in expected_lines), output + errors


@pytest.mark.parametrize("name", hyprl_envs.WORLDS)
def test_world_page_contains_its_formula(name):
    assert hyprl_envs.WORLDS[name]().formula in (ROOT / f"docs/worlds/{name}.md").read_text()


def test_relative_links_resolve():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)(.+?)\)", CODE_BLOCK.sub("", page.read_text()))
    ]
    assert links
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), (page, link)
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert anchor in anchors, link


def test_supersuit_example(tmp_path):
    output = Python(EXAMPLES / "supersuit_vector.py", cwd=tmp_path).finish()
    assert "8 rows ended in success" in output


def test_drawing_example(tmp_path):
    Python(EXAMPLES / "draw_worlds.py", cwd=tmp_path).finish()
    assert {path.stem for path in tmp_path.glob("*.png")} == set(hyprl_envs.WORLDS)
