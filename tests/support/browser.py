"""Pages in a real browser, at a laptop's width."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WIDTH = 1280
CLIPPED_LABELS = """async () => {
  const clipped = [], holder = document.body.appendChild(document.createElement("div"));
  for (const image of document.images) {
    holder.innerHTML = await (await fetch(image.src)).text();
    holder.querySelector("svg").style.width = `${image.getAttribute("width")}px`;
    holder.querySelector("svg").style.height = "auto";
    const frame = holder.querySelector("svg").getBoundingClientRect();
    for (const label of holder.querySelectorAll("g[id^=text_]")) {
      const box = label.getBoundingClientRect();
      const beyond = Math.max(
        frame.left - box.left, box.right - frame.right,
        frame.top - box.top, box.bottom - frame.bottom,
      );
      if (box.width && beyond > 0.5) clipped.push(label.textContent.trim());
    }
    const svg = holder.querySelector("svg");
    const scale = parseFloat(svg.getAttribute("width")) / 25.4 * 72 / svg.viewBox.baseVal.width;
    for (const text of holder.querySelectorAll("text")) {
      const points = parseFloat(getComputedStyle(text).fontSize) * scale;
      if (points < 5) clipped.push(`${text.textContent.trim()} (${points} pt in print)`);
    }
  }
  holder.remove();
  return clipped;
}"""


@contextmanager
def opened(path, width=WIDTH):
    """Fails on a console error, an outside request, a clipped or tiny label, or too wide a page."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    faults, own = [], ("data:", "blob:", path.as_uri())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        clipped = page.evaluate(CLIPPED_LABELS)
        assert not clipped, clipped
        yield page
    assert not faults, faults
