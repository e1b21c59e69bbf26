"""The HTML report, in a real Chromium."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

# This name would run a script if it were not escaped.
pytestmark = pytest.mark.slow

MARKUP = "\"'><img src=x onerror=document.title=1>{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=path, args=["--disable-gpu"], timeout=120_000)
        yield chromium
        chromium.close()


@pytest.fixture
def open_report(browser):
    """Return a function that opens report.html. Teardown asserts no requests and no console messages."""
    page = browser.new_page(viewport={"width": 1100, "height": 900})
    page.set_default_timeout(120_000)
    problems = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or problems.append(request.url))

    def load_page():
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield load_page
    page.close()
    assert not problems


@pytest.fixture
def write_report(evaluate, bags, build_face):
    """Return a function that scores a bag with a white dot at the right eye, and three errors."""
    image = cv2.circle(np.zeros((240, 320), np.uint8), (100, 100), 6, 255, cv2.FILLED)
    results = [[build_face()]] * 20 + [[build_face(left=(220, 100))], []] + [[build_face()]] * 8
    bags.write(MARKUP, {f"/{MARKUP}/image": [image] * 30, f"/{MARKUP}/eyes": results})
    rows = [(bags.get_stamp_ns(index), 100, 100, 200, 100, "open") for index in range(18, 22)]
    tables = {
        "labels": [("stamp_ns", "rx", "ry", "lx", "ly", "state"), *rows],
        "events": [("kind", "start_ns", "duration_ms"), ("blink", bags.get_stamp_ns(15), 200)],
    }
    return lambda *arguments: evaluate(
        MARKUP, "--recorded", "-o", "report.html", "--overwrite", *arguments, **tables
    )


def test_the_page_shows_the_metrics_and_keeps_names_as_text(write_report, open_report):
    Path(f"{MARKUP}.yaml").write_text("max_faces: 2")
    write_report("--params", f"{MARKUP}.yaml", "--method", "network")
    page = open_report()
    assert page.locator("tr[id='within_0.25'] .value").all_inner_texts() == ["75.0%", "0.0%"]
    assert page.locator("#states table").first.locator("td").all_inner_texts() == ["6", "0", "0", "2"]
    assert page.locator("#curve polyline").count() == 2
    assert f"{MARKUP} /{MARKUP}/eyes" in page.locator(".timeline figcaption").first.inner_text()
    assert page.title() == f"Eye detection: {MARKUP}"
    assert page.locator("img, script").count() == 0

    lane = page.locator(".lane.labelled").first
    lane_box, blink = (
        lane.bounding_box(),
        lane.locator("path").evaluate("path => path.getBoundingClientRect().right"),
    )
    assert (blink - lane_box["x"]) / lane_box["width"] == pytest.approx(20 / 30, abs=0.07)
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_overlay_is_aligned_with_the_thumbnail_and_can_be_hidden(write_report, open_report):
    write_report()
    page = open_report()
    figure = page.locator(".gallery figure", has_text="error 0.200")
    marker = figure.locator(".label").first
    area, cross = figure.locator(".thumbnail").bounding_box(), marker.bounding_box()
    page.locator("#overlay").uncheck()
    assert not marker.is_visible()
    screenshot = cv2.imdecode(
        np.frombuffer(figure.locator(".thumbnail").screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE
    )
    rows, columns = np.nonzero(screenshot[8:-8, 8:-8] > 128)
    center = (cross["x"] + cross["width"] / 2 - area["x"], cross["y"] + cross["height"] / 2 - area["y"])
    assert (columns.mean() + 8.5, rows.mean() + 8.5) == pytest.approx(center, abs=1.5)


def test_regressions_come_first_and_images_can_be_omitted(write_report, open_report):
    write_report("-o", "base.json")
    Path("base.json").write_text(
        Path("base.json").read_text().replace('"missed_faces": 1', '"missed_faces": 0')
    )
    assert write_report("--baseline", "base.json", "--worst", "0").status == 3
    page = open_report()
    assert "missed_faces went from 0 to 1" in page.locator("#regressions").inner_text()
    assert "worse: was 0" in page.locator("#missed_faces").inner_text()
    assert "data:image" not in page.content()


def test_drive_report_shows_alarm_headline_signals_and_a_lane_per_alarm(evaluate, write_drive, open_report):
    arguments = write_drive(30, closed=[(10, 14)], away=[(20, 24)], speed_kmh=60)
    quoted_markup = '"' + MARKUP.replace('"', '""') + '"'
    events = [
        ("kind", "start_s", "end_s", "subject"),
        ("closure", 10, 14, quoted_markup),
        ("sleep", 26, 29.5, "b"),
    ]
    options = "--speed-topic=/speed", "--protocol=euro_ncap", "--group-by=subject", "--output=report.html"
    evaluate(*arguments, *options, events=events)
    page = open_report()
    assert page.locator(".tile h3").all_inner_texts()[:3] == [
        "Alarm recall",
        "False alarms an hour",
        "Worst delay",
    ]
    assert page.locator(".tile b").all_inner_texts()[:3] == ["50.0%", "120.0", "1.00 s"]
    assert page.locator(".axis span").all_inner_texts() == [
        "Openness",
        "Gaze yaw",
        "Gaze pitch",
        "PERCLOS",
        "Speed, km/h",
    ]
    for title, expected_span_s in {
        "Microsleep": (11, 13),
        "Sleep": (13, 14.2),
        "Long glance": (23, 24.2),
    }.items():
        lane = page.get_by_label(f"{title} alarm", exact=True)
        pixels = cv2.imdecode(np.frombuffer(lane.screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE)
        bar_columns = np.flatnonzero(pixels[len(pixels) // 2] < 200)
        assert 30 * bar_columns[[0, -1]] / pixels.shape[1] == pytest.approx(expected_span_s, abs=0.4)
    assert page.locator("#protocol .change").all_inner_texts() == ["fail", "pass"]
    assert page.locator(".groups th[scope=col]").all_inner_texts()[:2] == [MARKUP, "b"]
    assert page.locator(".history").count() == 2
    assert page.locator("img, script").count() == 0
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
