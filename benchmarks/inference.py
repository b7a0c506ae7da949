"""Times a trained preset against ONNX Runtime on its own export, on the same cores."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from timing import Action, announce, medians, thread_counts

import digitlab
from digitlab.api.verbs import load_run

CALLS = {1: 2_000, 10_000: 2}  # in one timing, by the images in each


def repeated(call: Action, images: int) -> Action:
    return lambda: [call() for _ in range(CALLS[images])]


def ours(method: str, images: int, kind: str) -> Action:
    pixels = digitlab.mnist()[1][0][:images].astype(kind)
    return repeated(partial(getattr(load_run(), method), pixels), images)


def onnx_runtime(model: Path, images: int, threads: int) -> Action:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    inputs = {"pixels": digitlab.mnist()[1][0][:images].astype("float32")}
    return repeated(partial(session.run, None, inputs), images)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="classic")
    preset = parser.parse_args().preset
    announce()
    with tempfile.TemporaryDirectory() as home:
        os.environ["DIGITLAB_HOME"] = home
        model = digitlab.train(preset=preset).export(Path(home, "model.onnx"))
        for count, calls in CALLS.items():
            peers = {f"ONNX/{n}": partial(onnx_runtime, model, count, n) for n in thread_counts()}
            own = {
                f"run.{method} of {kind}": partial(ours, method, count, kind)
                for method in ("logits", "predict")
                for kind in ("uint8", "float32")
            }
            seconds = medians(peers | own, 5)
            theirs = min(seconds[name] for name in peers)
            print(f"{count:,} at a time: ONNX Runtime takes {1000 * theirs / calls:.3f} ms")
            for name in own:
                print(f"  {name}: {seconds[name] / theirs:.2f}× its time")
