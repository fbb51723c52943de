"""The page in headless Chromium, judged by its pixels."""

import io
import re
import shutil
import threading
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from blur3d.cli import main
from blur3d.deblur import markers_of
from blur3d.measure.summary import with_error
from blur3d.viewer import Viewer
from blur3d.viewer.pictures import depth_colours

ARM_GREEN, CAMERA_BLUE, PLATE = (56, 232, 56), (0, 150, 230), (90, 60, 120)
PATIENCE_S = 90
FEW_FRAMES = """
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 120);
window.cancelAnimationFrame = clearTimeout;
const sheet = new CSSStyleSheet();
sheet.replaceSync(".mantine-Notifications-root { display: none }");
document.adoptedStyleSheets = [sheet];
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
    with browser.new_page(viewport={"width": 800, "height": 640}, has_touch=True) as page:
        page.set_default_timeout(1000 * PATIENCE_S)
        page.add_init_script(FEW_FRAMES)  # WebGL in software would take both cores.
        page.goto(f"{viewer.url}?fixedDpr=1")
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
    before = len(where(page, ARM_GREEN))
    page.mouse.move(*arm)
    page.mouse.wheel(0, -300)
    eventually(lambda: len(where(page, ARM_GREEN)) > 2.5 * before)
    eventually(lambda: abs(where(page, ARM_GREEN) - arm).max(1).min(initial=9) < 9)
    stands_at(page, "cam02")
    assert np.quantile(where(page, (0, 90, 255))[:, 0], 0.99) == pytest.approx(236, abs=9)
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
    eventually(lambda: min(len(where(page, c)) for c in depth_colours(np.array([0.1, 0.9]))) > 99)

    width = page.locator("canvas").first.bounding_box()["width"]
    page.get_by_label("Collapse panel area").click()
    eventually(lambda: page.locator("canvas").first.bounding_box()["width"] > width + 200)
    expect(page.get_by_text("The server has stopped")).to_be_hidden()


def test_measuring_and_playing(page, viewer, tmp_path):
    scene, frame = viewer.scene, page.get_by_role("slider").first
    ball, view = scene.objects[0], scene.camera("cam00")
    frame.press("ArrowRight")
    says(page, rf"object 0: {np.linalg.norm(ball.velocity(0.3525)):.1f} ± ")
    choose(page, "Look from", "cam00")
    front = ball.position(0.3525) - 3.6 * view.rotation[:, 2]
    eventually(lambda: len(where(page, (20, 21, 23))) > 99_999)
    page.mouse.click(*spot(page, view, ball.position(0.3525) + 12 * view.rotation[:, 1]))
    says(page, "Nothing that moves is there")
    page.mouse.dblclick(*spot(page, view, front))
    says(page, "point1: ")
    expect(page.get_by_text("Nothing that moves is there")).to_be_hidden()
    page.mouse.click(*spot(page, view, front + 2 * view.rotation[:, 0]))
    says(page, "point2: ")
    choose(page, "Remove", "point2")
    expect(page.get_by_text("point2: ")).to_be_hidden()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save points").click()
    (marker,) = markers_of(scene, download.value.path())
    assert np.linalg.norm(marker.moving.position(0.3525) - front) < 0.4

    box = page.locator(".mantine-NumberInput-input").first
    box.fill("99")
    expect(box).to_have_value("11")
    box.fill("1")
    box.press("Enter")
    expect(box).to_have_value("4")
    box.fill("7")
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


def test_a_length_sets_the_scale_and_outlasts_the_server(page, viewer, tmp_path):
    scene, view = viewer.scene, viewer.scene.camera("cam00")
    centre, field = scene.objects[0].position(0.35), page.get_by_label("True length, m")
    choose(page, "Look from", "cam00")
    choose(page, "A click", "ends a length")
    eventually(lambda: len(where(page, (20, 21, 23))) > 99_999)
    page.mouse.click(*spot(page, view, centre - 4.8 * view.rotation[:, 1]))  # Just off the ball.
    says(page, "One end lies on object 0 in frame 7. Click the other")
    page.mouse.dblclick(*spot(page, view, centre + 3.4 * view.rotation[:, 1]))
    says(page, r"Length: 7\.[6-9]\d ± 0\.[3-6]\d? units")  # 7.2, and the splats' own width.
    says(page, "Both ends lie on object 0")
    field.press_sequentially("0.0427")
    says(page, "Length: 0.0427 m")

    told = page.get_by_text("--unit-error").inner_text()
    options = re.search(r"--unit \S+ --unit-error \S+", told)[0].split()
    assert float(options[1]) == pytest.approx(0.0427 / 7.8, rel=0.03)
    scene.save(tmp_path / "scene")
    assert main(["motion", f"{tmp_path}/scene", *options, "-o", f"{tmp_path}/m.csv"]) == 0
    speed, error = np.loadtxt(tmp_path / "m.csv", delimiter=",", skiprows=1, usecols=(9, 10))[3]
    assert error / speed > float(options[3]) > 0.04
    says(page, f"object 0: {with_error(speed, error)} m/s")

    choose(page, "A click", "follows a point")
    eventually(lambda: "follows a point" in page.evaluate("JSON.stringify(sessionStorage)"))
    page.mouse.click(*spot(page, view, centre))
    says(page, "point1: .* m/s")
    port, sockets = viewer.server.get_port(), []
    page.on("websocket", lambda socket: sockets.append(socket))
    viewer.stop()
    says(page, "The server has stopped")
    page.wait_for_timeout(2500)
    assert not sockets  # Each one that fails would delay the next.
    again = Viewer(scene, port)
    (thread := threading.Thread(target=again.run)).start()
    try:
        expect(page.get_by_text("The server has stopped")).to_be_hidden()
        assert sockets
        for reloads in False, True:
            if reloads:
                page.reload()
            says(page, "point1: .* m/s")
            says(page, f"object 0: {with_error(speed, error)} m/s")
            stands_at(page, "cam00")
            expect(field).to_have_value("0.0427")
        choose(page, "A click", "ends a length")
        eventually(lambda: "ends a length" in page.evaluate("JSON.stringify(sessionStorage)"))
        for x in 100, 300:
            page.mouse.click(x, 450)
            says(page, "end.? lies? on the background")
        says(page, r"Length: 0\.1\d+ ± 0\.0\d+ m")
        expect(field).to_have_value("")
        page.get_by_role("button", name="Clear").click()
        says(page, "object 0: .* units/s")
        expect(page.get_by_text(re.compile("point1|--unit|Length"))).to_have_count(0)
    finally:
        again.stop()
        thread.join()


def test_a_phone_sees_all_cameras_above_the_panel_and_taps_them(page, viewer):
    page.set_viewport_size({"width": 390, "height": 720})

    def all_is_in_view():
        canvas, cameras = page.locator("canvas").first.bounding_box(), where(page, CAMERA_BLUE)
        panel = page.get_by_text("blur3d", exact=True).bounding_box()
        is_clear = canvas["width"] == 390 and canvas["y"] + canvas["height"] <= panel["y"]
        return (
            is_clear and len(cameras) and 0 < cameras[:, 0].min() < 195 < cameras[:, 0].max() < 389
        )

    eventually(all_is_in_view)
    (own,) = viewer.pages.values()
    eventually(lambda: own.client.camera.image_width == 390)
    time.sleep(1)
    cameras = where(page, CAMERA_BLUE)
    page.touchscreen.tap(*cameras[cameras[:, 0] < cameras[:, 0].min() + 25].mean(axis=0))
    stands_at(page, "cam01")
    says(page, "390×3.., refined")
    view, ball = viewer.scene.camera("cam01"), viewer.scene.objects[0]
    page.touchscreen.tap(*spot(page, view, ball.position(0.35) + 5 * view.rotation[:, 1]))
    says(page, "point1: ")
