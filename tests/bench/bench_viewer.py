"""A page of ten million events: its size, and how long headless Chromium takes to draw it."""

import shutil
import time
from statistics import median

import rig
from bench_native import SIMULATED, with_us
from measure import MB, Row, timed, traced
from playwright.sync_api import sync_playwright

DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def seconds_to_open(browser, file):
    page = browser.new_context(offline=True).new_page()
    start = time.perf_counter()
    page.goto(file.as_uri())
    page.wait_for_selector("#flame button")
    page.evaluate(DRAWN)
    return time.perf_counter() - start


def rows(folder, options):
    with_us(folder, count=5_000_000, stacks=5120)
    job = rig.BUILD / "tests/interpose/processes", "long-job", 5_000_000, 50
    rig.run(*job, env=traced(folder / "job") | SIMULATED)
    with sync_playwright() as playwright:
        no_network = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=no_network)
        for name, shape in ("pairs", "5,120 stacks"), ("job", "100,000 live blocks"):
            file = folder / f"{name}.html"
            seconds, _ = timed(rig.SNAPTRACE, "view", folder / name, "-o", file)
            yield Row(f"`view` on 10 million events, {shape}", seconds, "s")
            yield Row("the page", file.stat().st_size / MB, "MB", most=25)
            yield Row(
                "opening it",
                median(seconds_to_open(browser, file) for _ in range(options.repeats)),
                "s",
                most=3,
            )
