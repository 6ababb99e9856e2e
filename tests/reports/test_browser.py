"""The page in a real Chromium, opened from a file and driven through the DevTools pipe."""

import itertools
import json
import os
import select
import shutil
import subprocess

import pytest

from pacbayes_jax.reports._page import page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM or os.name != "posix", reason="needs chromium on PATH")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Browser:
    def __init__(self, folder):
        flags = [*FLAGS.split(), f"--user-data-dir={folder / 'profile'}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        # Chromium reads descriptor 3 and writes descriptor 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self.process = subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0)
        self.folder, self.ids, self.unread, self.events = folder, itertools.count(1), b"", []
        self.session = {}

    def attach(self):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium hangs"
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium quit"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != request["id"]:
            pass
        assert "error" not in reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, html, *, width=1100, policy=True):
        path = self.folder / f"{next(self.ids)}.html"
        path.write_text(html, "utf-8")
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.call("Page.setBypassCSP", enabled=not policy)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        return path.as_uri()

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"]["value"]

    def close(self):
        with self.process:
            self.process.terminate()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("browser"))
    try:
        started.attach()
        yield started
    finally:
        started.close()


def test_hostile_labels_run_and_load_nothing_even_without_the_policy(
    browser, kinds, hostile_trace, hostile_labels
):
    address = browser.open(page(kinds["hostile"], trace=hostile_trace), policy=False)
    assert browser.value("document.title").startswith("Model certificate")
    assert browser.value("document.querySelectorAll('script, [onerror]').length") == 0
    shown = browser.value("document.body.innerText")
    assert [label for label in hostile_labels if label.isprintable() and label not in shown] == []
    asked = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [address]


@pytest.mark.parametrize("policy", [True, False])
def test_the_policy_alone_would_stop_a_script(browser, kinds, hostile_labels, policy):
    browser.open(page(kinds["holdout"]).replace("<main>", hostile_labels[0]), policy=policy)
    assert (browser.value("document.title") == "ran") == (not policy)


def test_the_policy_admits_the_style_and_the_plots(browser, kinds, trace):
    browser.open(page(kinds["gibbs"], trace=trace, test_risk=0.04))
    assert browser.value("getComputedStyle(document.body).margin") == "0px"
    assert browser.value("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
    assert browser.seen("Log.entryAdded") == []


@pytest.mark.parametrize("kind", ["gibbs", "hostile", "huge", "miss-rate"])
def test_it_fits_a_narrow_phone(browser, kinds, kind):
    browser.open(page(kinds[kind]), width=320)
    assert browser.value("document.documentElement.scrollWidth") == 320
