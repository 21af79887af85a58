"""The web page, in Chromium. If SCREENSHOTS names a directory, each result is saved there."""

import json
import os
from zipfile import ZipFile

import numpy as np
import pytest
from playwright.sync_api import expect

from helpers import launch_chromium

TIMEOUT_MS = 120_000
PHONE_WIDTH = 360
DESKTOP_WIDTH = 1280
VIEWPORT_HEIGHT = 900
MAX_TAB_PRESSES = 12

DROP_FILE_SCRIPT = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def page(browser, server_url):
    """A browser tab that fails the test on a script error, a CSP violation or an external URL."""
    errors = []

    def check_console_message(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def check_request(request):
        if not request.url.startswith((server_url, "blob:", "data:")):
            errors.append(request.url)

    page = browser.new_page(viewport={"width": DESKTOP_WIDTH, "height": VIEWPORT_HEIGHT})
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", check_console_message)
    page.on("request", check_request)
    yield page
    page.close()
    assert errors == []


def select_model(page, server_url, model_name):
    page.goto(server_url)
    page.get_by_role("combobox", name="Model").select_option(f"models:/{model_name}/1")
    expect(page.locator("#about h2")).to_have_text(f"About {model_name} 1")


def check_layout(page, screenshot_name):
    """Assert that the page needs no horizontal scrolling on a phone or a desktop."""
    screenshot_directory = os.environ.get("SCREENSHOTS")
    for width in PHONE_WIDTH, DESKTOP_WIDTH:
        page.set_viewport_size({"width": width, "height": VIEWPORT_HEIGHT})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if screenshot_directory:
            path = f"{screenshot_directory}/{screenshot_name}-{width}.png"
            page.screenshot(path=path, full_page=True)


def download_result(page):
    with page.expect_download(timeout=TIMEOUT_MS) as download:
        page.get_by_text("Download the result").click()
    return download.value.path()


def invoke_button_by_keyboard(page, button_id):
    for _ in range(MAX_TAB_PRESSES):
        if page.evaluate("document.activeElement.id") == button_id:
            break
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def test_page_predicts_and_verifies_by_keyboard(page, server_url):
    select_model(page, server_url, "packs")
    expect(page.locator("#about")).to_contain_text("kozeny_carman")
    assert page.get_by_text("Open it in MLflow").get_attribute("href").endswith("/packs/versions/1")

    page.locator("#model").focus()
    invoke_button_by_keyboard(page, "example")
    expect(page.locator("#summary .headline")).to_contain_text(" mD")
    invoke_button_by_keyboard(page, "verify")
    expect(page.locator("#verification")).to_contain_text(" mD")

    check_layout(page, "porous")
    result = json.loads(download_result(page).read_text())
    assert result["k_voxel2"] == pytest.approx(result["solver_k_voxel2"], rel=0.2)


@pytest.mark.parametrize(
    ("field_name", "model_name", "result_selector", "archived_file"),
    [
        ("micrograph", "enlarger", "#preview", "generated-grains.tif"),
        ("strata", "layering", "#details table", "layers.ags"),
        ("seismic", "facies", "#summary p", "entropy.npy"),
        ("fracture", "staging", ".timeline .failure", "stages.csv"),
    ],
)
def test_page_previews_and_downloads_sample_input(
    page, server_url, field_name, model_name, result_selector, archived_file, request
):
    request.getfixturevalue(f"{field_name}_training_result")
    select_model(page, server_url, model_name)
    page.get_by_text("Use a generated example").click()
    expect(page.locator("#activity")).to_be_hidden()
    assert page.locator("#error").text_content() == ""
    expect(page.locator(result_selector).first).to_be_visible()
    assert page.evaluate("document.getElementById('preview').naturalWidth") > 500

    check_layout(page, field_name)
    with ZipFile(download_result(page)) as archive:
        assert archived_file in archive.namelist()


def test_page_escapes_names_of_dropped_file(page, server_url, strata_training_result):
    select_model(page, server_url, "layering")
    html_name = "<img src=x onerror=alert(1)>"
    rows = [f"{html_name},{index}.5,{1 + index}\n" for index in range(6)]
    csv_text = "hole_id,depth_m,qc_mpa\n" + "".join(rows)
    page.evaluate(DROP_FILE_SCRIPT, [f"{html_name}.csv", csv_text])

    expect(page.locator("#details td").first).to_have_text(html_name)
    expect(page.locator("#title")).to_contain_text(html_name)
    assert page.locator("img").count() == 1


def test_page_shows_error_until_setting_is_corrected(page, server_url, tmp_path):
    select_model(page, server_url, "packs")
    np.save(tmp_path / "scan.npy", (np.indices((20, 20, 20))[2] > 9).astype(np.uint8))
    page.locator("#file").set_input_files(tmp_path / "scan.npy")
    page.get_by_role("button", name="Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("scan.npy: Specify the pore value")
    check_layout(page, "error")

    page.get_by_label("Pore value").fill("0")
    page.keyboard.press("Enter")
    expect(page.locator("#summary .headline")).to_contain_text("voxel²")
    expect(page.locator("#error")).to_be_hidden()


def test_openapi_page_loads_offline(page, server_url):
    page.goto(f"{server_url}/docs")
    page.get_by_text("/v1/models/{name}/predict").click()
    expect(page.get_by_text("voxel_size").first).to_be_visible()
    assert page.locator(".errors-wrapper").count() == 0
