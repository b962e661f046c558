"""The manual against the code."""

import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from shutil import copy, copytree, ignore_patterns

import pytest

from bids_app.parser import build_parser
from bids_app.settings import Study

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_study_file_page_lists_every_default():
    listed, defaults = (
        tomllib.loads(block("study-file.md", "toml")),
        Study().model_dump(mode="json"),
    )
    assert set(listed) == set(defaults) - {"behaviour", "output"}
    for name, table in listed.items():
        assert table == {
            key: value for key, value in defaults[name].items() if value not in (None, {})
        }


def test_the_api_example_finds_its_planted_effect():
    names = {}
    exec(block("api.md", "python"), names)
    assert names["region"].estimate == pytest.approx(5, abs=0.3)
    assert names["fits"]["ucb"].mse.mean() < names["fits"]["linear"].mse.mean()


def test_every_option_is_in_the_manual():
    manual = " ".join(page.read_text() for page in PAGES)
    flags = [action.option_strings for action in build_parser()._actions if action.option_strings]
    assert [f for f in flags if not any(re.search(rf"[` ]{flag}\b", manual) for flag in f)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text())
    ):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    for package in ("behaviour", "bids_app"):
        copytree(ROOT / package, tmp_path / package, ignore=ignore_patterns("__pycache__"))
    expected = {
        path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", tmp_path], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert expected - set(wheel.namelist()) == set()
