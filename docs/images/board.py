"""Remakes board.png from results/published/. It needs playwright and Chromium.

Usage: python docs/images/board.py
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from speedtrap.board.site import build

HERE = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
    build([HERE.parents[1] / "results/published"], Path(folder), "Kernel leaderboard")
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1180, "height": 1100}, device_scale_factor=1.5)
    page.goto(Path(folder, "index.html").as_uri())
    page.get_by_role("link", name="matmul", exact=True).first.click()
    page.wait_for_selector(".ranking")
    page.screenshot(path=HERE / "board.png")
