"""The reports in a real browser, at a laptop's width."""

import os
import shutil
from ast import literal_eval

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

from behaviour.page import Notice, Plot, Section, Table, write_page

HOSTILE = '</script><img src=x onerror="console.error(1)">&amp; $x^$'


@pytest.fixture
def visit():
    """Open a page. The test fails on any console error, or any request beyond the page itself."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1280, "height": 800}
        )
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda r: (
                r.is_navigation_request()
                or r.url.startswith(("data:", "blob:"))
                or faults.append(r.url)
            ),
        )
        yield lambda path: page.goto(path.as_uri()) and page
    assert not faults


@pytest.mark.parametrize("name", ["sub-01.html", "group.html"])
def test_a_report_fits_the_window_and_its_viewer_reads_the_map(analysed, visit, name):
    page = visit(analysed / name)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    page.wait_for_selector("output:not(:empty)")
    page.select_option("select[name=map]", "voiDiff")
    page.select_option("select[name=region]", "AI")
    place, z = page.text_content("output").removesuffix(" or beyond").split(" mm: z = ")
    assert place.startswith("(-36, 1")
    folder = analysed / ("group" if name == "group.html" else "sub-01/func")
    stored = [
        image.dataobj[
            tuple(np.linalg.solve(image.affine, [*literal_eval(place), 1])[:3].astype(int))
        ]
        for image in map(nib.load, folder.glob("*_space-*_contrast-voiDiff_stat-z_*.gz"))
    ]
    assert float(z) != 0
    assert min(abs(float(z) - value) for value in stored) <= 0.051


def test_users_text_stays_text_and_tables_sort(visit, tmp_path):
    frame = pd.DataFrame({HOSTILE: [HOSTILE, "b", "c"], "p": [0.5, 1e-9, 10.0]})
    figure = Figure()
    figure.suptitle(HOSTILE)
    blocks = [HOSTILE, Notice(HOSTILE), Table(frame, HOSTILE), Plot(HOSTILE, figure, HOSTILE)]
    write_page(tmp_path / "page.html", HOSTILE, [Section(HOSTILE, blocks)], tmp_path / "figures")
    page = visit(tmp_path / "page.html")
    assert page.inner_text("main").count(HOSTILE) == 8
    assert page.locator("img").count() == len(list(tmp_path.glob("figures/*.svg"))) == 1
    page.click("th:has-text('p') >> nth=-1")
    assert page.locator("td:last-child").all_inner_texts() == ["1e-09", "0.5", "10"]
