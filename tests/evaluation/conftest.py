import os
import shutil
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page in `tmp_path` on a phone's screen. It may log no error and ask for nothing outside its folder."""
    page, errors, requests = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("console", lambda it: errors.append(it.text))
    page.on("pageerror", lambda it: errors.append(it))
    page.on("request", lambda it: requests.append(it.url))
    roots = [tmp_path.as_uri()]

    def call(name="index.html", served=False):
        if served:  # as by `python -m http.server`, with no ranges
            handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            Thread(target=server.serve_forever).start()
            stack.callback(server.shutdown)
            roots[0] = f"http://127.0.0.1:{server.server_port}"
        page.goto(f"{roots[0]}/{name}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        return page, requests

    with ExitStack() as stack:
        yield call
        page.close()
    assert not errors and all(url.removeprefix("blob:").startswith(roots[0]) for url in requests)
