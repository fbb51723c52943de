"""The page in headless Chromium, judged by its pixels."""

import io
import re
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

GREEN, CYAN, RED, CAMERA_BLUE = (0, 255, 0), (0, 255, 255), (255, 0, 0), (130, 195, 225)
SLOW_MAGENTA, FAST_YELLOW = (180, 20, 160), (220, 215, 90)
BALL_RED = (232, 56, 56)
PATIENCE_S = 90
FEW_FRAMES = """
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 120);
window.cancelAnimationFrame = clearTimeout;
"""


@pytest.fixture(scope="module")
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on the PATH, so the viewer is not tested in a browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 800, "height": 560})
        page.set_default_timeout(1000 * PATIENCE_S)
        expect.set_options(timeout=1000 * PATIENCE_S)
        page.add_init_script(FEW_FRAMES)  # WebGL in software would take both cores.
        yield page
        browser.close()


def where(page, colour):
    """The pixels (x, y) of the picture that have this colour."""
    shot = page.screenshot(clip=page.locator("canvas").first.bounding_box())
    pixels = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"), int)
    return np.argwhere(np.abs(pixels - colour).max(-1) < 40)[:, ::-1]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def expect_dot(page, colour, x):
    """The dot is where the middle camera, fitted to the window's height, sees the point x."""
    box = page.locator("canvas").first.bounding_box()
    expected = np.array([box["width"], box["height"]]) / 2 + box["height"] * np.array([x, 0.5]) / 3

    def is_there():
        pixels = where(page, colour)
        return len(pixels) > 200 and np.abs(pixels.mean(0) - expected).max() < 2

    eventually(is_there)


def choose(page, label, option):
    page.get_by_label(label, exact=True).first.click()
    page.get_by_role("option", name=option, exact=True).click()


def test_a_real_scene_is_shown(page, toy_viewer):
    page.goto(f"{toy_viewer.url}?fixedDpr=1")
    expect(page.get_by_text(re.compile("0.350 s, sharp, .* refined"))).to_be_visible()
    box = page.locator("canvas").first.bounding_box()
    middle = np.array([box["width"], box["height"]]) / 2
    ball = middle + np.array([-0.37, 0.06]) / 4 * 70 * box["height"] / 48
    eventually(lambda: len(red := where(page, BALL_RED)) and np.abs(red.mean(0) - ball).max() < 6)


def test_a_visit(page, viewer):
    page.goto(f"{viewer.url}?fixedDpr=1")
    expect(page.get_by_text(re.compile("0.800 s, sharp, .* refined"))).to_be_visible()
    assert viewer.scene.widths[0] < viewer.scene.widths[-1] / 2
    expect(page.get_by_text("object 0: 160 units/s")).to_be_visible()
    expect(page.get_by_text("<b>bold</b> stays text")).to_be_visible()
    plot = page.get_by_label("speed plot")
    expect(plot.get_by_text("200", exact=True)).to_be_visible()
    dot, tick = (part.bounding_box() for part in (plot.locator("circle"), plot.get_by_text("0.8")))
    assert dot["x"] + dot["width"] / 2 == pytest.approx(tick["x"] + tick["width"] / 2, abs=1)
    expect(page.get_by_role("button", name="Share")).to_have_count(0)
    expect_dot(page, GREEN, 0)
    slow, now, fast = (where(page, ink)[:, 0].mean() for ink in (SLOW_MAGENTA, GREEN, FAST_YELLOW))
    assert slow < now < fast

    page.get_by_role("slider").press("End")
    expect_dot(page, GREEN, 0.8)
    choose(page, "Show", "re-blurred")
    expect_dot(page, CYAN, 0.8)
    choose(page, "Show", "depth")
    expect_dot(page, RED, 0.8)

    page.get_by_role("checkbox", name="Play").click()
    expect(page.get_by_text(re.compile(r"0\.[5-9]\d\d s, depth"))).to_be_visible()
    page.get_by_role("checkbox", name="Play").click()
    expect(page.get_by_text(re.compile("depth, .* refined"))).to_be_visible()
    page.get_by_role("slider").press("End")
    expect_dot(page, RED, 0.8)

    before = where(page, RED).mean(0)
    page.mouse.move(100, 250)
    page.mouse.down()
    page.mouse.move(190, 250, steps=2)
    page.mouse.up()

    def dot_moved_with_its_path():
        dot, path = where(page, RED).mean(0), where(page, FAST_YELLOW)
        return before[0] - dot[0] > 20 and np.abs(path[path[:, 0].argmax()] - dot).max() < 4

    eventually(dot_moved_with_its_path)

    choose(page, "Look from", "(the whole rig)")
    eventually(lambda: len(where(page, CAMERA_BLUE)) > 20)
    page.get_by_role("checkbox", name="Cameras").click()
    eventually(lambda: not len(where(page, CAMERA_BLUE)))
