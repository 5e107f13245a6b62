"""How long a user of `kfsod label` waits, from a key's press to the suggestions on the screen.

It starts the real command on some of the bundled photos, and drives the page in Chromium. Nothing
else should be running.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

from playwright.sync_api import Page, sync_playwright

import kfsod
from kfsod.cli.tables import table
from kfsod.core.labelled import LabelledImage
from kfsod.formats.label_sets import read_labels

SAMPLE = Path(kfsod.__file__).with_name("sample")
PHOTOS, CLASS = ["0154", "0155", "0156", "0161", "0163"], "fish"
# The time that a user takes to look at a photo, after the page has caught up.
LOOK_SECONDS = 1.0
LONGEST_WAIT_MS = 300_000

# What the page shows, as conditions in JavaScript.
SAVED = "document.querySelector('.saved').textContent === 'Saved'"
UP_TO_DATE = "document.querySelector('.this-photo').ariaBusy === 'false'"
SUGGESTING = "document.querySelector('.boxes .suggested') && document.querySelector('image.whole')"
AT_REST = "/^(Ready|Tuning)/.test(document.querySelector('.status')?.textContent)"


@contextmanager
def page_of(folder: Path) -> Iterator[Page]:
    program = Path(sys.executable).with_name("kfsod")
    command = [str(program), "label", str(folder), "--no-browser", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            url = next(url for line in server.stdout for url in re.findall(r"http://\S+", line))
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page()
                page.goto(url)
                yield page
        finally:
            server.kill()


def wait_for(page: Page, condition: str) -> None:
    page.wait_for_function(f"() => {condition}", polling=10, timeout=LONGEST_WAIT_MS)


def rest(page: Page) -> None:
    sleep(LOOK_SECONDS)
    wait_for(page, f"{AT_REST} && {UP_TO_DATE}")


def seconds_after_enter(page: Page, condition: str) -> float:
    start = perf_counter()
    page.keyboard.press("Enter")
    wait_for(page, condition)
    return perf_counter() - start


def draw_typical_box(page: Page, record: LabelledImage) -> None:
    """Around the object of middle size."""
    boxes = [record.boxes[row].tolist() for row, name in record.usable() if name == CLASS]
    boxes.sort(key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))
    x0, y0, x1, y1 = boxes[len(boxes) // 2]
    photo = page.locator(".backdrop").bounding_box()
    assert photo is not None
    zoom = photo["width"] / record.size[0]
    page.mouse.move(photo["x"] + zoom * x0, photo["y"] + zoom * y0)
    page.mouse.down()
    page.mouse.move(photo["x"] + zoom * x1, photo["y"] + zoom * y1)
    page.mouse.up()


def main() -> None:
    records = [one for one in read_labels(SAMPLE / "test.json") if one.path.stem in PHOTOS]
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "photos")).mkdir()
        for record in records:
            shutil.copy(record.path, folder)
        start = perf_counter()
        with page_of(folder) as page:
            wait_for(page, "document.querySelector('image.whole')")
            to_page = perf_counter() - start
            rest(page)
            to_ready = perf_counter() - start
            draw_typical_box(page, records[0])
            page.get_by_label("Class name").fill(CLASS)
            first_box = seconds_after_enter(page, f"{SAVED} && {UP_TO_DATE} && {SUGGESTING}")
            next_photo = []
            for record in records[1:-1]:
                rest(page)
                is_open = f"document.querySelector('.photo-name').title === '{record.path.name}'"
                next_photo.append(seconds_after_enter(page, f"{is_open} && {SUGGESTING}"))
    rows = [
        ("From the command to the first photo", to_page),
        ("From the command to Ready", to_ready),
        ("From naming the first box to its suggestions", first_box),
        (
            f"From finishing a photo to the next one's, median of {len(next_photo)}",
            median(next_photo),
        ),
        ("The slowest of those", max(next_photo)),
    ]
    print(table([["wait", "seconds"], *([title, f"{value:.2f}"] for title, value in rows)]))


if __name__ == "__main__":
    main()
