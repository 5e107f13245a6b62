"""The page in a real browser, on a small laptop's screen, with a model that learns colours."""

import json
import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect, sync_playwright

from kfsod.serve.page.app import page_app
from kfsod.serve.page.views import workspace_key
from kfsod.serve.page.workspace import Workspace
from squares import BLUE, RED, SIZE, ColourLearners, serving, write_photos

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
MARKUP = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs chromium on PATH, or $CHROMIUM")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def context():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield browser.new_context(viewport=dict(width=1280, height=640), reduced_motion="reduce")
        browser.close()


@pytest.fixture(scope="module")
def tab(context):
    return context.new_page()


@pytest.fixture
def page(tab):
    """One tab for all tests, since a new one is slow. It must not throw, or load from elsewhere."""
    faults = []
    listeners = dict(
        pageerror=lambda error: faults.append(error),
        request=lambda one: urlsplit(one.url).hostname == "127.0.0.1" or faults.append(one.url),
    )
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 3)


@contextmanager
def labelling(photos, port=0):
    with Workspace(photos, None, [], ColourLearners()) as workspace:
        workspace.start()
        with serving(page_app(workspace), port) as url:
            yield url, workspace


def on_screen(page, x, y):
    page.locator("image.whole").wait_for()
    photo = page.locator(".backdrop").bounding_box()
    zoom = photo["width"] / SIZE[0]
    return photo["x"] + x * zoom, photo["y"] + y * zoom


def drag(page, corners, button="left"):
    start, end = on_screen(page, *corners[:2]), on_screen(page, *corners[2:])
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end)
    page.mouse.up(button=button)


def click(page, corners):
    page.mouse.click(*on_screen(page, corners[0] + 25, corners[1] + 25))


def type_name(page, name):
    page.get_by_label("Class name").fill(name)
    page.keyboard.press("Enter")


def start(page, url, name="red"):
    page.goto(url)
    drag(page, RED[0])
    type_name(page, name)
    shows(page, confirmed=1, suggested=3)


def shows(page, confirmed, suggested):
    expect(page.locator(".this-photo strong")).to_have_text([str(confirmed), str(suggested)])
    expect(page.locator(".boxes .suggested")).to_have_count(suggested)


def saved(page, workspace):
    """The class and the rounded corners of each box in the label file."""
    expect(page.locator(".saved")).to_have_text("Saved")
    content = json.loads(workspace.store.file.read_text())
    names = {one["id"]: one["name"] for one in content["categories"]}
    boxes = [(names[one["category_id"]], *one["bbox"]) for one in content["annotations"]]
    return {(name, *map(round, (x, y, x + w, y + h))) for name, x, y, w, h in boxes}


def test_draw_one_box_correct_the_rest_and_export(page, photos):
    with labelling(photos) as (url, workspace):
        start(page, url)
        click(page, RED[1])
        page.keyboard.press("x")
        click(page, RED[2])
        drag(page, (245, 45, 245, 65))
        drag(page, (270, 90, 280, 100))  # Its lower right handle.
        click(page, RED[3])
        page.keyboard.press("r")
        type_name(page, "odd")
        corrected = {("not", *RED[1]), ("red", 220, 40, 280, 100), ("odd", *RED[3])}
        assert saved(page, workspace) == {("red", *RED[0]), *corrected}
        for _ in range(4):
            page.keyboard.press("Control+z")
        shows(page, confirmed=1, suggested=3)
        page.keyboard.press("Control+Shift+z")
        shows(page, confirmed=1, suggested=2)

        page.keyboard.press("Enter")
        expect(page.locator(".photo-name strong")).to_have_text("1.png")
        shows(page, confirmed=0, suggested=4)
        page.get_by_role("slider").fill("0.2")
        shows(page, confirmed=0, suggested=5)
        page.get_by_role("button", name="Reset").click()
        page.get_by_role("button", name="Reject all").click()
        shows(page, confirmed=0, suggested=0)

        page.keyboard.press("e")
        page.get_by_role("button", name="Start").click()
        expect(page.locator(".outcome")).to_contain_text("red 7")
        with page.expect_download() as download:
            page.get_by_role("link", name="counts.csv").click()
        assert "2.png,4" in download.value.path().read_text("utf-8-sig")


def test_a_click_that_slips_selects_and_draws_nothing(page, photos):
    with labelling(photos) as (url, workspace):
        start(page, url)
        for corners, slip in [(RED[1], (5, 5)), (RED[2], (6, 0))]:
            x, y = on_screen(page, corners[0] + 25, corners[1] + 25)
            page.mouse.move(x, y)
            page.mouse.down()
            page.mouse.move(x + slip[0], y + slip[1])
            page.mouse.up()
            page.keyboard.press("a")
        shows(page, confirmed=3, suggested=1)
        assert saved(page, workspace) == {("red", *corners) for corners in RED[:3]}


def test_keys_work_on_a_keyboard_of_another_script(page, photos):
    def press(key, code, **held):
        page.dispatch_event("body", "keydown", dict(key=key, code=code, **held))

    with labelling(photos) as (url, _):
        start(page, url)
        press("Ф", "KeyA", shiftKey=True)
        shows(page, confirmed=4, suggested=0)
        press("я", "KeyZ", ctrlKey=True)
        shows(page, confirmed=1, suggested=3)
        press("A", "KeyQ", shiftKey=True)  # A Latin keyboard goes by its letters, as in France.
        shows(page, confirmed=4, suggested=0)


def test_names_stay_text_and_an_unreadable_photo_says_so(page, photos):
    (photos / f"{MARKUP}.jpg").write_bytes(b"broken")
    with labelling(photos) as (url, workspace):
        start(page, url, MARKUP)
        expect(page.locator(".caption.drawn")).to_have_text(MARKUP)
        page.keyboard.press("n")
        type_name(page, "blue")
        drag(page, BLUE[0])
        shows(page, confirmed=2, suggested=4)
        page.locator(".class-row .name").last.dblclick()
        type_name(page, "青")
        page.locator(".class-row").first.hover()
        page.get_by_label(f"Remove {MARKUP}").click()
        assert saved(page, workspace) == {("青", *BLUE[0])}
        page.get_by_role("status").get_by_role("button", name="Undo").click()
        expect(page.locator(".class-row .name")).to_have_text([MARKUP, "青"])
        page.locator(".thumbnail", has_text="Unreadable").click()
        expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP}.jpg")
        assert page.locator("img[onerror]").count() == 0


def test_a_second_tab_a_lost_server_and_a_reload_lose_nothing(context, page, photos):
    with labelling(photos) as (url, _), context.new_page() as second:
        start(page, url)
        second.goto(url)
        shows(second, confirmed=1, suggested=3)
        second.keyboard.press("Shift+A")
        shows(page, confirmed=4, suggested=0)
    drag(page, BLUE[0])
    expect(page.get_by_role("alert")).to_contain_text("This tab keeps 1 edit")
    with labelling(photos, urlsplit(url).port) as (url, workspace):
        assert saved(page, workspace) == {("red", *corners) for corners in (*RED, BLUE[0])}
        page.reload()
        shows(page, confirmed=5, suggested=0)


def test_a_large_photo_is_zoomed_to_its_own_pixels(page, tmp_path):
    (tmp_path / "large").mkdir()
    cv2.imwrite(str(tmp_path / "large/a.jpg"), np.zeros((6144, 8192), np.uint8))
    with labelling(tmp_path / "large") as (url, workspace):
        page.goto(url)
        page.mouse.move(*on_screen(page, 300, 150))
        page.mouse.wheel(0, -1400)
        assert float(page.locator("image.detail").get_attribute("width")) < 1000
        before = on_screen(page, 300, 150)
        drag(page, (300, 150, 302, 150), button="right")
        assert on_screen(page, 298, 150) == pytest.approx(before, abs=1)
        drag(page, (300, 150, 301, 151))
        type_name(page, "speck")
        ((_, *corners),) = saved(page, workspace)
        assert corners == pytest.approx([6144, 3072, 6164, 3092], abs=1)


def test_a_gallery_of_ten_thousand_holds_only_what_is_in_sight(page, photos):
    for number in range(3, 10_000):
        (photos / f"more-{number:05}.png").hardlink_to(photos / "0.png")
    with labelling(photos) as (url, _):
        page.goto(url)
        expect(page.locator(".gallery .note")).to_have_text("0 of 10,000 done")
        page.locator(".scroller").evaluate("list => list.scrollTop = list.scrollHeight")
        page.get_by_label("more-09999.png").click()
        expect(page.locator(".photo-name")).to_contain_text("10,000 of 10,000")
        assert page.locator(".thumbnail").count() < 40


def test_another_website_can_neither_read_nor_change_anything(page, photos):
    website = FastAPI()
    website.get("/")(lambda: HTMLResponse("<title>Another website</title>"))
    attempts = """async ([folder, edits, picture]) => {
        const body = JSON.stringify({ put_classes: [{ id: "aaaaaaaa", name: "x", number: 0 }] });
        const image = Object.assign(new Image(), { src: picture });
        const write = fetch(edits, { method: "POST", mode: "no-cors", body });
        const outcomes = await Promise.allSettled([fetch(folder), image.decode(), write]);
        return outcomes.slice(0, 2).map((one) => one.status);
    }"""
    with labelling(photos) as (url, workspace), serving(website) as elsewhere:
        api, photo = f"{url}/api/{workspace_key(workspace)}", next(iter(workspace.photos))
        page.goto(elsewhere)
        addresses = [f"{url}/api/folder", f"{api}/edits", f"{api}/photos/{photo}/thumbnail"]
        assert page.evaluate(attempts, addresses) == ["rejected", "rejected"]
        assert [page.request.get(one).status for one in addresses[::2]] == [200, 200]
        assert not workspace.store.file.exists()
