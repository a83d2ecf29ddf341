"""The playground and /docs in a real Chromium, whose fake camera shows a generated face."""

import base64
import io
import json
import os
import subprocess
import zipfile

import pytest
from playwright.sync_api import expect, sync_playwright

from support.images import (
    encode_bytes,
    get_changed_mask,
    get_mean_difference,
    make_scene,
    open_bytes,
)
from support.processes import require_program

PHONE_VIEWPORT = {"width": 375, "height": 720}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(portraits, tmp_path_factory):
    program, video_path = (
        require_program("chromium"),
        tmp_path_factory.mktemp("camera") / "face.mjpeg",
    )
    video_path.write_bytes(
        encode_bytes(make_scene((640, 480), (portraits[3], 420, 110, 30)), "jpeg") * 2
    )
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={video_path}", "--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser, service, request):
    """Fails the test on a script error or an external request. Saves a PNG to $SCREENSHOTS."""
    tab, violations = browser.new_page(), []
    tab.on("pageerror", violations.append)
    tab.on("console", lambda line: "Content Security" in line.text and violations.append(line.text))
    local_prefixes = ("http://127.0.0.1:", "blob:", "data:")
    tab.route(
        lambda url: not url.startswith(local_prefixes),
        lambda route: (violations.append(route.request.url), route.abort()),
    )
    tab.goto(service.url)
    yield tab
    if directory := os.environ.get("SCREENSHOTS"):
        tab.screenshot(path=f"{directory}/{request.node.name}.png", full_page=True)
    tab.close()
    assert violations == []


def get_slot(page, name):
    return page.locator(f"photo-slot[name={name}]")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose_file(page, name, data, file="photo.png"):
    get_slot(page, name).locator("[type=file]").set_input_files(
        {"name": file, "mimeType": "", "buffer": data}
    )


def download_file(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_bytes()


def download_result(page):
    return download_file(page, page.get_by_role("link", name="Download"))


def run_curl_command(page, directory):
    command = ["sh", "-c", page.locator("#command pre").inner_text()]
    subprocess.run(command, cwd=directory, env=os.environ | {"no_proxy": "*"}, check=True)


def take_photo(page, name):
    get_slot(page, name).get_by_role("button", name="Camera").click()
    click_button(page, "Take photo")
    expect(get_slot(page, name).locator(".photo img")).to_be_visible()


def test_swap_of_selected_face_matches_the_curl_command(page, portraits, source, tmp_path):
    group = encode_bytes(
        make_scene((520, 300), (portraits[1], 260, 0, 20), (portraits[2], 220, 280, 40))
    )
    unsafe_name = 'it\'s <b>, $HOME; "x".png'
    choose_file(page, "source", source, "a.png")
    choose_file(page, "target", group, unsafe_name)
    click_button(page, "Target face 2")
    click_button(page, "Swap faces")
    swapped = download_result(page)
    left, right = (0, 0, 260, 300), (330, 110, 450, 230)
    assert get_mean_difference(open_bytes(swapped).crop(left), open_bytes(group).crop(left)) < 1.5
    assert get_mean_difference(open_bytes(swapped).crop(right), open_bytes(group).crop(right)) > 2.5

    after = page.locator(".compare").screenshot()
    page.get_by_role("slider").fill("75")
    assert get_changed_mask(after, page.locator(".compare").screenshot()).any()

    (tmp_path / "a.png").write_bytes(source)
    (tmp_path / unsafe_name).write_bytes(group)
    run_curl_command(page, tmp_path)
    assert get_mean_difference((tmp_path / "swap.jpg").read_bytes(), swapped) < 0.1


def test_photos_can_be_dropped_and_pasted(page, source, target):
    script = """(slot, [type, data]) => {
        const files = new DataTransfer();
        files.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], "x.png"));
        slot.dispatchEvent(type === "drop"
            ? new DragEvent(type, { dataTransfer: files, bubbles: true, cancelable: true })
            : new ClipboardEvent(type, { clipboardData: files, bubbles: true }));
    }"""
    get_slot(page, "source").evaluate(script, ["drop", base64.b64encode(source).decode()])
    page.locator("body").evaluate(script, ["paste", base64.b64encode(target).decode()])
    click_button(page, "Swap faces")
    assert get_mean_difference(download_result(page), target) < get_mean_difference(
        download_result(page), source
    )


def test_swap_works_by_keyboard_in_a_phone_viewport(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    expect(page.get_by_role("button", name="Target sample 4")).to_be_visible()
    for name in ("Source sample 1", "Target sample 2", "Swap faces"):
        button = page.get_by_role("button", name=name)
        assert any(
            page.keyboard.press("Tab") or button.evaluate("b => b === document.activeElement")
            for _ in range(20)
        )
        page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_generate_shows_a_grid_and_downloads_a_zip(page, tmp_path):
    page.get_by_role("tab", name="Swap").press("ArrowRight")
    for label, value in {"Seed": "5", "Faces": "6", "Age from": "30", "Age to": "45"}.items():
        page.get_by_role("spinbutton", name=label).fill(value)
    page.get_by_label("Gender").select_option("female")
    click_button(page, "Generate faces")
    expect(page.locator("figure")).to_have_count(6)
    archive = zipfile.ZipFile(io.BytesIO(download_file(page, page.get_by_text("Download ZIP"))))
    run_curl_command(page, tmp_path)
    assert zipfile.ZipFile(tmp_path / "faces.zip").namelist() == archive.namelist()
    rows = [row.split(",") for row in archive.read("labels.csv").decode().split()[1:]]
    assert [int(seed) for _, seed, *_ in rows] == list(range(5, 11))
    assert all(30 <= float(age) <= 45 and float(gender) < 0.5 for *_, age, gender in rows)


def test_project_and_morph_from_the_camera(page, library):
    page.get_by_role("tab", name="Project and morph").click()
    take_photo(page, "start")
    page.get_by_role("spinbutton", name="Steps").fill("2000")
    click_button(page, "Project the start")
    expect(page.locator("progress[value]")).to_be_visible()
    click_button(page, "Cancel")
    expect(page.locator("progress")).to_be_hidden()

    page.get_by_role("spinbutton", name="Steps").fill("10")
    click_button(page, "Project the start")
    assert (
        json.loads(download_result(page))["model"]
        == library.runner.components.info.generator_fingerprint
    )
    click_button(page, "End sample 1")
    page.get_by_label("Frames").fill("8")
    page.get_by_label("Format").select_option("mp4")
    click_button(page, "Morph")
    expect(page.locator("#morph video")).to_have_js_property("readyState", 4)
    assert download_result(page)[4:8] == b"ftyp"


def test_errors_are_displayed_as_text(page, source):
    alert = page.get_by_role("alert")
    click_button(page, "Swap faces")
    expect(alert).to_have_text("Choose the source photo first.")
    choose_file(page, "source", encode_bytes(make_scene((99, 99))))
    expect(alert).to_have_text("No face was found in the source photo.")
    choose_file(page, "target", b"<img src=x onerror=alert(1)>", "<i>.png")
    expect(alert).to_contain_text("The file is not a JPEG")
    expect(get_slot(page, "target")).to_contain_text("<i>.png has no preview")


def test_api_key_is_requested_and_omitted_from_the_curl_command(page, start_service):
    page.goto(start_service(api_keys="secret-key", devices="cpu").url)
    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    page.get_by_label("API key").fill("secret-key")
    page.keyboard.press("Enter")
    take_photo(page, "source")
    click_button(page, "Target sample 1")
    click_button(page, "Swap faces")
    assert open_bytes(download_result(page)).format == "JPEG"
    assert "Bearer $EXTSWAP_API_KEY" in page.locator("#command").inner_text()
    assert "secret-key" not in page.content()


def test_api_reference_loads_without_external_requests(page):
    page.get_by_role("link", name="API reference").click()
    page.get_by_text("/morph", exact=True).click()
    expect(page.get_by_text("multipart/form-data").first).to_be_attached()
    expect(page.locator(".errors-wrapper")).to_have_count(0)
