"""The examples in the README and the manual run as written, and print what they show."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
NUMBER = re.compile(r"\d+\.?\d*")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists(), link
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text(
        "\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), "utf-8"
    )
    # convert-judge needs a judge of the user's own.
    commands = re.findall(r"(?m)^centroidal (?!convert-judge).*", text)
    printed = []
    for args in [["page.py"], *(["-m", *shlex.split(command)] for command in commands)]:
        done = subprocess.run(
            [sys.executable, *args], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        printed.append(done.stdout)
    if page.parent.name == "guides":
        shown = "".join(re.findall(r"(?s)```text\n(.*?)```", text))
        assert NUMBER.sub("", printed[0]).split() == NUMBER.sub("", shown).split()
        # Those that rest on LAPACK or a JPEG decoder may differ a little.
        found, expected = (list(map(float, NUMBER.findall(x))) for x in (printed[0], shown))
        assert found == pytest.approx(expected, rel=0.1, abs=0.02)
        (picture,) = re.findall(r"!\[.*\]\((.*)\)", text)
        assert (tmp_path / picture).stat().st_size
