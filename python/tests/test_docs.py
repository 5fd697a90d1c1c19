"""Runs what the docs show. `./dev test --update-docs` writes the present output into them.

| Block   | What is done                                                                            |
| console | Each `$ command` runs, and must print what follows it. Only `check` may exit with 1     |
| sh      | Each line that starts with `onnxfit` runs. It must exit with 0, or with 1 if it says so |
| python  | It runs, with the names that the page's earlier blocks have set                         |
"""

import re
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(console|sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
#: What differs from one machine to the next.
MEASURED = re.compile(r"largest error \S+|in [\d.]+ s\b")


def printed_by(command, exit_codes=(0,)):
    done = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode in exit_codes, f"{command}\n{done.stdout}"
    return done.stdout


def transcript_of(line):
    exit_codes = (0, 1) if line.startswith("$ onnxfit check ") else (0,)
    return f"{line}\n{printed_by(line[2:], exit_codes)}"


def expect(page, text, request):
    if request.config.getoption("--update-docs"):
        page.write_text(text)
    assert MEASURED.sub("", page.read_text()) == MEASURED.sub("", text), "run ./dev test --update-docs"


@pytest.mark.parametrize("name", ["commands", "codes", "rules", "targets"])
def test_generated_page_is_current(name, request):
    expect(ROOT / "docs" / "reference" / f"{name}.md", printed_by(f"onnxfit manual {name}"), request)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, request):
    names = {}

    def run(block):
        language, lines = block[1], block[2].splitlines()
        if language == "console":
            transcript = (transcript_of(line) for line in lines if line.startswith("$ "))
            return "```console\n" + "\n".join(transcript) + "```"
        if language == "python":
            exec(block[2], names)
        else:
            for line in lines:
                if line.startswith("onnxfit "):
                    printed_by(line, (1,) if "# exits with 1" in line else (0,))
        return block[0]

    expect(page, BLOCK.sub(run, page.read_text()), request)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
    assert [link for link in links if not Path(page.parent, link).exists()] == []
