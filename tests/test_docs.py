"""The examples of the manual run, and its links lead somewhere."""

import re
import shlex
from contextlib import ExitStack
from glob import glob
from itertools import pairwise
from pathlib import Path

import pytest
from click.testing import CliRunner
from sklearn.datasets import load_iris

import fastclf
from fastclf import _demo
from fastclf._names import SHORT_NAMES
from fastclf.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language="python"):
    """Blocks marked `py` need outside data, and are not run."""
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    """The arguments of each call of `fastclf` in the `sh` blocks."""
    return re.findall(r"(?m)(?:^|&& \S*)fastclf (.*)", "".join(examples(page, "sh")))


def as_a_shell_splits(line):
    words = shlex.split(line, comments=True)
    return [name for word in words for name in sorted(glob(word)) or [word]]


def write_example_files():
    table = load_iris(as_frame=True).frame.reset_index(names="id")
    for name in ("flowers.csv", "labelled.csv"):
        table.to_csv(name, index=False)
    table[::5].to_excel("held-out.xlsx", index=False)
    for name in ("new.csv", "new.csv.gz", "day-1.csv", "day-2.csv"):
        table.iloc[::7, :-1].to_csv(name, index=False)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for number, example in enumerate(examples(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), names)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_demo, "_RUNS", 1)
    write_example_files()
    for line in commands(page):
        with ExitStack() as resources:
            if "--scheduler" in line:
                from distributed import LocalCluster

                local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
                cluster = LocalCluster(n_workers=1, processes=False, protocol="tcp://", **local)
                address = resources.enter_context(cluster).scheduler_address
                line = re.sub(r"tcp://\S+", address, line)
            words = as_a_shell_splits(line)
            result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, f"fastclf {line}: {result.stderr}"
        outputs = [name for option, name in pairwise(words) if option in ("-o", "--plot")]
        assert all(map(glob, outputs)) if outputs else result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_name_is_listed():
    listed = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/models.md").read_text("utf-8")))
    assert {*fastclf.__all__, *SHORT_NAMES} <= listed
