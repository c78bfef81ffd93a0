"""Train a network in a web page: export a training step, emit it as C, build that for WebAssembly, and serve it.

`make demo-browser` runs this. By hand it needs the `rushlight` command and `pip install ziglang`, whose C compiler
builds for WebAssembly. The page and the module are static files, which any web server can serve.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import http.server
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import rushlight as torch
from rushlight import nn

HERE = Path(__file__).resolve().parent
MOST_POINTS, BATCH, WIDTH, CURVE_POINTS = 512, 64, 48, 160


class Fit(nn.Module):
    """The loss on a random batch of the points. If asked, it also leaves the network's curve in a buffer."""

    grid: torch.Tensor
    curve: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(1, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1)
        )
        self.register_buffer("grid", torch.linspace(-1, 1, CURVE_POINTS))
        self.register_buffer("curve", torch.zeros(CURVE_POINTS))

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(3 * x[:, None])[:, 0]

    def forward(self, points: torch.Tensor, plots: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            self.curve.copy_(torch.cond(plots, lambda: self.predict(self.grid), lambda: self.curve.clone()))
        batch = points[torch.randint(points.shape[0], (BATCH,))]
        return nn.functional.mse_loss(self.predict(batch[:, 0]), batch[:, 1])


def run(*command: str | Path) -> None:
    if subprocess.run(command).returncode:
        sys.exit(f"serve: this failed: {' '.join(map(str, command))}")


def build(folder: Path, command: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    count = torch.export.Dim("points", min=1, max=MOST_POINTS)
    program = torch.export.export(Fit(), (torch.zeros(8, 2), torch.tensor(True)), dynamic_shapes=({0: count}, None))
    torch.export.save(program, folder / "fit.program")
    run(command, "emit-c", folder / "fit.program", "-o", folder / "fit", "--train", "adam", "--lr", "0.003")
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "wasm32-wasi", "-mexec-model=reactor", "-msimd128"]
    run(*compiler, "-O2", "-s", f"-I{folder}", HERE / "exports.c", folder / "fit.c", "-o", folder / "fit.wasm")
    for name in ("index.html", "page.js"):
        shutil.copy(HERE / name, folder)


class Handler(http.server.SimpleHTTPRequestHandler):
    # Some systems' own tables lack these, and a browser insists on them.
    extensions_map = {".js": "text/javascript", ".wasm": "application/wasm"}

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def serve(folder: Path, port: int) -> None:
    try:
        server = http.server.ThreadingHTTPServer(("127.0.0.1", port), functools.partial(Handler, directory=str(folder)))
    except (OSError, OverflowError) as error:
        sys.exit(f"serve: can't listen on port {port}: {error}; --port 0 picks a free one")
    print(f"Open http://127.0.0.1:{server.server_port}/ in a browser. Ctrl-C stops the server.", flush=True)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, default=Path("build/browser"), help="where the site is built")
    parser.add_argument("--port", type=int, default=8000, help="on this machine's loopback; 0 picks a free one")
    parser.add_argument("--command", default="rushlight", help="the path of the rushlight command")
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()
    if not shutil.which(options.command):
        sys.exit(f"serve: there is no command {options.command}; install Rushlight, or give --command")
    if not importlib.util.find_spec("ziglang"):
        sys.exit("serve: the C compiler for WebAssembly is missing; pip install ziglang")
    build(options.folder, options.command)
    print(f"Built {options.folder / 'fit.wasm'}, of {(options.folder / 'fit.wasm').stat().st_size / 1000:.0f} kB.")
    if not options.build_only:
        serve(options.folder, options.port)


if __name__ == "__main__":
    main()
