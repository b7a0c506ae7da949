"""Times whole commands beside an earlier version, which `pip install --target FOLDER` has built."""

import argparse
import statistics
import tempfile
from pathlib import Path

from process import measure
from timing import announce

MODULE = """
from torch import nn, optim

def small(height, width, classes):
    hidden = nn.Linear(height * width, 128), nn.LayerNorm(128), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, classes))

def rmsprop(model, lr):
    return optim.RMSprop(model.parameters(), lr)
"""
COMMANDS = {
    "tuning": "study --train-images=4000 --vary=optimizer=sgd,adam",
    "small-runs": "study --preset=small --plan=subsets --train-images=4000",
    "module": "study --model={folder}/mine.py:small --train-images=4000 --seeds=12",
    "optimiser": "study --train-images=4000 --vary=optimizer=adam,{folder}/mine.py:rmsprop",
    "train": "train",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    announce()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.py").write_text(MODULE)
        for name in arguments.only:
            command = [word.format(folder=folder) for word in COMMANDS[name].split()]
            pairs = [
                [measure(*command, package=each).seconds for each in (None, arguments.package)]
                for _ in range(arguments.repeats)
            ]
            now, then = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name}: {now:.1f} s against {then:.1f} s, or {now / then:.2f}×", flush=True)
