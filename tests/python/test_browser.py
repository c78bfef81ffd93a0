"""examples/browser, built, served and driven in headless Chromium. RUSHLIGHT_SCREENSHOT names a PNG to save."""

import base64
import contextlib
import importlib.util
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from command import ROOT, built

import rushlight as torch

EXAMPLE = ROOT / "examples/browser/serve.py"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and importlib.util.find_spec("ziglang")), reason="needs Chromium, and the package ziglang"
)


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Page:
    """A tab, through the DevTools protocol: JSON messages that each end with a zero byte."""

    def __init__(self, browser, url):
        self.browser, self.session, self.count, self.unread = browser, {}, 0, b""
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Emulation.setDeviceMetricsOverride", width=960, height=520, deviceScaleFactor=1, mobile=False)
        self.send("Page.navigate", url=url)

    def send(self, method, **params):
        self.count += 1
        message = {"id": self.count, "method": method, "params": params, **self.session}
        self.browser.stdin.write(json.dumps(message).encode() + b"\0")
        self.browser.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                more = self.browser.stdout.read1()
                assert more, "Chromium has ended"
                self.unread += more
            text, self.unread = self.unread.split(b"\0", 1)
            if (reply := json.loads(text)).get("id") == self.count:
                assert "result" in reply, reply
                return reply["result"]

    def evaluate(self, code):
        reply = self.send("Runtime.evaluate", expression=code, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def status(self):
        return self.evaluate("document.getElementById('status')?.textContent ?? ''")

    def wait_for(self, accepts):
        deadline = time.monotonic() + 120
        while not accepts(status := self.status()):
            assert not status.startswith("Failed") and time.monotonic() < deadline, status
            time.sleep(0.1)
        return status

    def click(self, name):
        self.evaluate(f"document.getElementById('{name}').click()")

    def heights(self, name, color):
        """Of the canvas's pixels that have exactly this color, as shares of the way down."""
        return self.evaluate(
            f"""(() => {{
                const canvas = document.getElementById('{name}'), found = [];
                const pixels = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
                for (let i = 0; i < pixels.length; i += 4)
                    if ((pixels[i] << 16 | pixels[i + 1] << 8 | pixels[i + 2]) === {color})
                        found.push(i / pixels.length);
                return found;
            }})()"""
        )


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    serve = [sys.executable, EXAMPLE, "--folder", folder / "site", "--port", 0, "--command", built("rushlight")]
    # The protocol uses descriptors 3 and 4. No name resolves, so the browser can reach only the example's server.
    browse = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, "--headless"]
    browse += ["--remote-debugging-pipe", f"--user-data-dir={folder}/profile", "--disable-gpu", "--no-proxy-server"]
    browse += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    browse += ["--no-sandbox"] * (os.geteuid() == 0)  # without which it does not start for root
    with running(serve, text=True) as server:
        url = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline() + server.stdout.readline())[0]
        with running(browse, stdin=subprocess.PIPE) as browser:
            page = Page(browser, url)
            page.wait_for(lambda status: status.startswith("step"))
            yield page


def number(name, status):
    found = re.search(rf"{name} (\S+)", status)
    return float(found[1]) if found else float("nan")


def test_it_learns_and_draws(page):
    page.wait_for(lambda status: number("step", status) >= 1000 and number("loss", status) < 0.006)
    page.click("pause")
    if path := os.environ.get("RUSHLIGHT_SCREENSHOT"):
        Path(path).write_bytes(base64.b64decode(page.send("Page.captureScreenshot")["data"]))
    fit, losses = page.heights("fit", 0xE8590C), page.heights("loss", 0x1C7ED6)
    assert min(fit) < 0.33 and max(fit) > 0.67
    assert max(losses) - min(losses) > 0.3
    page.click("pause")


def test_it_follows_the_points_that_are_drawn(page):
    page.click("clear")
    page.wait_for(lambda status: status == "Draw some points")
    box = page.evaluate("document.getElementById('fit').getBoundingClientRect().toJSON()")
    for share in range(2, 100, 6):
        place = {"x": box["left"] + share / 100 * box["width"], "y": box["top"] + box["height"] / 4}
        page.send("Input.dispatchMouseEvent", type="mouseMoved", button="left", buttons=1, **place)
    page.wait_for(lambda status: number("loss", status) < 0.0002)
    assert max(abs(height - 0.25) for height in page.heights("fit", 0xE8590C)) < 0.05


def test_its_steps_are_eager_code_s(page):
    points = torch.rand(37, 2)
    losses = page.evaluate(
        f"""(async () => {{
            const {{ exports }} = (await WebAssembly.instantiateStreaming(fetch('fit.wasm'), {{}})).instance;
            new Float32Array(exports.memory.buffer, exports.points()).set({points.flatten().tolist()});
            return Array.from({{ length: 20 }}, () => exports.train(37, 1, 0.003) || exports.meanLoss());
        }})()"""
    )
    torch.manual_seed(0)
    model = runpy.run_path(str(EXAMPLE))["Fit"]()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    torch.manual_seed(0)
    for loss in losses:
        optimizer.zero_grad()
        expected = model(points, torch.tensor(True))
        assert loss == pytest.approx(expected.item(), rel=1e-4)
        expected.backward()
        optimizer.step()
