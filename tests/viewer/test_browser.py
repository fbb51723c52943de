"""The page in headless Chromium, judged by its pixels."""

import io
import re
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from blur3d.deblur import markers_of

ARM_GREEN, CAMERA_BLUE, PLATE = (56, 232, 56), (0, 150, 230), (90, 60, 120)
PATIENCE_S = 90
FEW_FRAMES = """
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 120);
window.cancelAnimationFrame = clearTimeout;
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on the PATH, so the viewer is not tested in a browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        expect.set_options(timeout=1000 * PATIENCE_S)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, viewer):
    with browser.new_page(viewport={"width": 800, "height": 640}) as page:
        page.set_default_timeout(1000 * PATIENCE_S)
        page.add_init_script(FEW_FRAMES)  # WebGL in software would take both cores.
        page.goto(f"{viewer.url}?fixedDpr=1")
        page.add_style_tag(content=".mantine-Notifications-root { display: none }")
        says(page, "0.350 s, sharp, .* refined")
        yield page


def says(page, pattern):
    expect(page.get_by_text(re.compile(pattern))).to_be_visible()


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


def choose(page, label, option):
    page.get_by_label(label, exact=True).first.click()
    page.get_by_role("option", name=option, exact=True).click()


def stands_at(page, place):
    expect(page.get_by_label("Look from", exact=True).first).to_have_value(place)


def spot(page, view, point):
    """Where the window shows a point when it looks from this camera, which is wider than it is."""
    box = page.locator("canvas").first.bounding_box()
    offset = view.project(point[None])[0][0] - (view.camera.cx, view.camera.cy)
    return np.array([box["width"], box["height"]]) / 2 + offset * box["width"] / view.width


def test_looking_around_and_comparing_with_what_was_filmed(page, viewer):
    assert page.title() == "scene – blur3d"
    says(page, "<b>bold</b> stays text")
    expect(page.get_by_role("button", name="Share")).to_have_count(0)
    stands_at(page, "(the whole rig)")
    eventually(lambda: len(where(page, CAMERA_BLUE)) > 50)

    choose(page, "Look from", "cam02")
    arm = spot(page, viewer.scene.camera("cam02"), viewer.scene.objects[1].position(0.35))
    eventually(lambda: len(green := where(page, ARM_GREEN)) and abs(green - arm).max(1).min() < 9)
    choose(page, "Show", "filmed | sharp")
    says(page, "frame 9 of cam02")
    eventually(
        lambda: (
            len(blue := where(page, (0, 90, 255))) > 9999 and np.quantile(blue[:, 0], 0.99) < 245
        )
    )
    assert np.quantile(where(page, PLATE)[:, 0], 0.01) > 235
    page.get_by_role("button", name="Flip").click()
    says(page, "s, filmed, frame 9")
    page.get_by_role("button", name="Flip").click()
    says(page, "0.350 s, sharp")

    page.mouse.move(100, 250)
    page.mouse.down()
    page.mouse.move(190, 250, steps=2)
    page.mouse.up()
    stands_at(page, "(your own view)")
    choose(page, "Look from", "cam02")
    eventually(lambda: len(where(page, PLATE)) > 99_999)
    choose(page, "Show", "depth")
    says(page, "Depth, in units")
    page.locator(".tabler-icon-adjustments").click()
    page.get_by_role("button", name="Reset View").click()
    page.locator(".tabler-icon-arrow-back").click()
    stands_at(page, "(the whole rig)")


def test_measuring_and_playing(page, viewer, tmp_path):
    scene, frame = viewer.scene, page.get_by_role("slider").first
    ball, view = scene.objects[0], scene.camera("cam00")
    frame.press("ArrowRight")
    says(page, rf"object 0: {np.linalg.norm(ball.velocity(0.3525)):.1f} ± ")
    choose(page, "Look from", "cam00")
    front = ball.position(0.3525) - 3.6 * view.rotation[:, 2]
    eventually(lambda: len(where(page, (20, 21, 23))) > 99_999)
    page.mouse.click(*spot(page, view, front))
    says(page, "point1: ")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save points").click()
    (marker,) = markers_of(scene, download.value.path())
    assert np.linalg.norm(marker.moving.position(0.3525) - front) < 0.4

    choose(page, "A click", "ends a length")
    pixels, depth = np.array([[20, 38], [32, 38]]), scene.render(view, 0.35).depth
    ends = view.position + view.directions(pixels) * depth[38, [20, 32], None]
    length = np.linalg.norm(ends[1] - ends[0])
    for end, said in zip(
        ends, ("Click the other end", rf"Length: {int(length)}\.\d+ units"), strict=True
    ):
        page.mouse.click(*spot(page, view, end))
        says(page, said)
    page.get_by_label("True length, m").fill(f"{0.205 * length:.3f}")
    says(page, r"--unit 0\.20")
    says(page, r"object 0: 11\.\d ± .* m/s")

    page.get_by_label("True length, m").blur()
    time.sleep(1)  # Of changes that come close together, viser sends only the last.
    page.get_by_role("checkbox", name="Play").click()
    says(page, "coarse|0.[4-5].. s")
    box = page.locator(".mantine-Slider-track").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 7, box["y"] + box["height"] / 2)
    page.mouse.down()
    held = re.compile(r"^(4\.9|5$|5\.[01])")
    shown = page.get_by_text(re.compile(r"0\.2[45]\d s, sharp"))
    for _ in range(5):  # Playing would pass this instant within one of these waits.
        expect(frame).to_have_attribute("aria-valuenow", held)
        time.sleep(0.2)
    assert shown.is_visible()
    assert held.match(frame.get_attribute("aria-valuenow"))
    page.mouse.up()
    expect(frame).not_to_have_attribute("aria-valuenow", held)


def test_a_phone_sees_all_cameras_above_the_panel_and_is_told_of_a_stop(page, viewer):
    page.set_viewport_size({"width": 390, "height": 720})

    def all_is_in_view():
        canvas, cameras = page.locator("canvas").first.bounding_box(), where(page, CAMERA_BLUE)
        panel = page.get_by_text("blur3d", exact=True).bounding_box()
        is_clear = canvas["width"] == 390 and canvas["y"] + canvas["height"] <= panel["y"]
        return (
            is_clear and len(cameras) and 0 < cameras[:, 0].min() < 195 < cameras[:, 0].max() < 389
        )

    eventually(all_is_in_view)
    expect(page.get_by_text("The server has stopped")).to_be_hidden()
    viewer.stop()
    says(page, "The server has stopped")
