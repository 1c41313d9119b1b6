"""Goes through the pages in headless Chromium, and fails on any error in its console.

Usage: browser.py URL TOKEN_FILE FOLDER [APP]. Each page is opened wide and light, wide and dark,
and at the width of a phone; a picture of each is left in FOLDER. With APP, which must be running
outside the queue `root.adhoc`, its page is tried too: it is moved, and killed by keyboard.
"""

import shutil
import sys
from pathlib import Path
from typing import Literal

from playwright.sync_api import Page, expect, sync_playwright

Scheme = Literal["light", "dark"]
LOOKS: list[tuple[str, int, Scheme]] = [
    ("light", 1280, "light"),
    ("dark", 1280, "dark"),
    ("phone", 375, "light"),
]


def sign_in(page: Page, url: str, token: str, folder: Path) -> None:
    page.goto(url)
    page.screenshot(path=folder / "sign-in.png")
    page.keyboard.type(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")


def photograph(page: Page, name: str, folder: Path) -> None:
    for look, width, scheme in LOOKS:
        page.set_viewport_size({"width": width, "height": 500})
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)
        if page.evaluate("document.documentElement.scrollWidth") > width:
            raise AssertionError(f"{name} is wider than {width} pixels")


def tour(page: Page, folder: Path) -> None:
    for tab in page.get_by_role("navigation").get_by_role("link").all_inner_texts():
        page.get_by_role("navigation").get_by_role("link", name=tab).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(tab)
        photograph(page, tab.lower(), folder)


def move_and_kill(page: Page, url: str, app: str, folder: Path) -> None:
    page.goto(f"{url}/cluster/apps")
    page.get_by_role("link", name="unit tests").click()
    photograph(page, "job", folder)
    page.goto(f"{url}/cluster/apps")
    page.get_by_role("searchbox").fill(app)
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    watcher = page.context.new_page()
    watcher.goto(page.url)
    page.locator("tbody a").first.click()
    photograph(page, "application", folder)

    page.get_by_role("combobox").select_option("root.adhoc")
    page.get_by_role("button", name="Move").click()
    expect(page.locator("#summary")).to_contain_text("root.adhoc")
    page.once("dialog", lambda dialog: dialog.accept())
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "Kill":
            break
    page.keyboard.press("Enter")
    expect(page.locator("#summary .state")).to_have_text("killed")
    # Nobody reloads this one.
    expect(watcher.locator("tbody .state")).to_have_text("killed")


def main(url: str, token_file: str, pictures: str, app: str = "") -> None:
    chromium = shutil.which("chromium") or sys.exit("there is no chromium on the PATH")
    folder = Path(pictures)
    faults: list[str] = []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(
            executable_path=chromium, timeout=120_000
        ).new_context()
        context.set_default_timeout(120_000)
        context.on("console", lambda message: faults.append(message.text))
        context.on("weberror", lambda error: faults.append(str(error.error)))
        fetched: list[str] = []
        context.on("request", lambda request: fetched.append(request.url))
        page = context.new_page()
        sign_in(page, url, Path(token_file).read_text().strip(), folder)
        tour(page, folder)
        if app:
            move_and_kill(page, url, app, folder)
    faults += [f"fetched {address}" for address in fetched if not address.startswith(url)]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
