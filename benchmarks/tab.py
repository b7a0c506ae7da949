"""Times an epoch inside Chromium beside TensorFlow.js, and the page while it trains."""

import functools
import shutil
import statistics
import subprocess
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar

from contenders import Workload
from lab import CLICK_TO_CHANGE, RUN_TO_FIRST_FRAME, chromium, condition_milliseconds
from playwright.sync_api import Error
from timing import announce

from digitlab.web import site

REPEATS = 3
RACES = {
    "small": {"preset": "small", "train_images": 4_000},
    "convolutions": {
        "convolutions": "16x5,pool,32x5,pool",
        "widths": 128,
        "dropout": 0,
        "optimizer": "sgd",
        "lr": 0.01,
        "train_images": 128,
    },
}
TFJS = ("@tensorflow/tfjs@4.22.0", "@tensorflow/tfjs-backend-wasm@4.22.0")
# Its WebAssembly backend is the fastest, but cannot train a convolution.
BACKENDS = {"small": ["wasm"], "convolutions": ["wasm", "cpu", "webgl"]}
OUR_EPOCH = """
import numpy as np
from digitlab.data.dataset import Part
from digitlab.engines import native
from digitlab.engines.protocol import EngineConfig
from digitlab.data.mnist import INFO
from digitlab.model.initializers import initial_weights
from digitlab.settings.resolving import spec_for
from digitlab.training.streams import Streams

def trainer(settings, pixels, labels):
    spec = spec_for(settings.to_py(), INFO.size)
    images = np.array(pixels.to_py()).reshape(len(labels), -1)
    pool = Part(images, np.array(labels.to_py(), np.int32))
    engine = native.backend().create(EngineConfig(INFO.network(spec), pool))
    engine.set_weights(initial_weights(INFO.network(spec), spec.initializer, 0))
    streams = Streams(spec, np.arange(len(labels)))
    return lambda epoch: len(engine.train(streams.epoch(epoch)))
trainer
"""
RACE = """async ([app, code, backend, settings, shapes, residual, labels, repeats]) => {
  const pixels = await (await fetch("pixels.bin", { cache: "no-store" })).bytes();
  const pyodide = await (await import(`./${app}/web/tab/static/runtime.js`)).loadRuntime(() => {});
  tf.wasm.setWasmPaths("node_modules/@tensorflow/tfjs-backend-wasm/dist/");
  if (!(await tf.setBackend(backend))) throw new Error("it does not start");
  const theirs = (await import("./peer_tfjs.js")).trainer(tf, shapes, residual, pixels, labels);
  const ours = pyodide.runPython(code)(settings, pixels, labels);
  return Array.from({ length: 1 + repeats }, (_, epoch) => [ours, theirs].map((train) => {
    const started = performance.now();
    train(epoch);
    return performance.now() - started;
  })).slice(1);
}"""
FRAME_GAPS = """() => new Promise((resolve) => {
  const times = [];
  const frame = (now) => times.push(now) < 300
    ? requestAnimationFrame(frame) : resolve(times.slice(1).map((time, i) => time - times[i]));
  requestAnimationFrame(frame);
})"""


class Counting(SimpleHTTPRequestHandler):
    """It compresses nothing."""

    sent: ClassVar[list[int]] = []

    def copyfile(self, source: Any, outputfile: Any) -> None:
        self.sent.append(outputfile.write(source.read()))

    def log_message(self, format: str, *args: object) -> None:
        pass


def race(url: str, folder: Path, name: str, backend: str) -> str:
    spec, network, (images, labels) = Workload(RACES[name]).prepare()
    (folder / "pixels.bin").write_bytes(images.tobytes())
    stored = [block.shapes["weight"] for block in network.blocks]
    shapes = [[*shape[1:-1], shape[0], shape[-1]] for shape in stored]
    app = next(folder.glob("app-*")).name
    recipe = RACES[name], shapes, spec.residual, labels.tolist()
    with chromium() as page:
        page.goto(f"{url}NOTICES.txt")
        for script in ("tfjs/dist/tf.min.js", "tfjs-backend-wasm/dist/tf-backend-wasm.min.js"):
            page.add_script_tag(url=f"node_modules/@tensorflow/{script}")
        try:
            rounds = page.evaluate(RACE, [app, OUR_EPOCH, backend, *recipe, REPEATS])
        except Error as error:
            return f"no race: {error.message.splitlines()[0]}"
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return f"{theirs / ours:.1f}× as fast ({ours:.0f} and {theirs:.0f} ms)"


def races(url: str, folder: Path) -> None:
    shutil.copy(Path(__file__).with_name("peer_tfjs.js"), folder)
    subprocess.run(["npm", "install", "--silent", "--prefix", folder, *TFJS], check=True)
    for name, backends in BACKENDS.items():
        for backend in backends:
            print(f"{name}, against {backend}: {race(url, folder, name, backend)}", flush=True)


def responsiveness(url: str) -> None:
    with chromium() as page:
        page.goto(url)
        page.wait_for_selector("#to-download", state="attached", timeout=90_000)
        page.wait_for_timeout(2000)
        first = page.evaluate(RUN_TO_FIRST_FRAME)
        page.wait_for_selector("#state:text('Finished')")
        print(f"before the first result: {sum(Counting.sent) / 1e6:.2f} MB")
        print(f"from Run to the first frame: {first:.0f} ms")
        for preset in ("starter", "classic"):
            times = condition_milliseconds(page, f"{url}?preset={preset}")
            middle, longest = statistics.median(times), max(times)
            print(
                f"a condition's slider, {preset}: median {middle:.0f} ms, longest {longest:.0f} ms"
            )
        for view, panel in (("compare", "earlier"), ("lessons", "lessons")):
            taken = page.evaluate(CLICK_TO_CHANGE, [f"nav [data-tab={view}]", f"#{panel}", None])
            print(f"opening {view}: {taken:.0f} ms")
        page.goto(f"{url}?preset=small&epochs=500")
        page.click("#run", timeout=90_000)
        page.click("#health summary")
        gaps = page.evaluate(FRAME_GAPS)
    print(
        f"between frames while training: median {statistics.median(gaps):.0f} ms, "
        f"longest {max(gaps):.0f} ms"
    )


if __name__ == "__main__":
    announce()
    with tempfile.TemporaryDirectory() as folder:
        site.build(Path(folder))
        with ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(Counting, directory=folder)
        ) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            responsiveness(f"http://127.0.0.1:{server.server_port}/")
            races(f"http://127.0.0.1:{server.server_port}/", Path(folder))
            server.shutdown()
