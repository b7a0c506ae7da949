"""Trains, predicts and exports with whichever digitlab is installed, in an empty folder."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw


def digitlab(folder: str, *arguments: str) -> bytes:
    command = [sys.executable, "-m", "digitlab", *arguments]
    env = os.environ | {"DIGITLAB_HOME": folder}
    return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = json.loads(
            digitlab(folder, "train", "--backend=native", "--epochs=2", "--threads=2", "--json")
        )
        assert run["test"]["selected"]["accuracy"] > 0.96, run["test"]

        seven = Image.new("L", (200, 200), "white")
        ImageDraw.Draw(seven).line([(50, 40), (150, 40), (90, 170)], "black", 10)
        seven.save(Path(folder, "seven.png"))
        (answer,) = json.loads(digitlab(folder, "predict", "seven.png", "--json"))
        assert answer["label"] == "7", answer

        digitlab(folder, "export", "latest", "-o", "model.safetensors")
        assert Path(folder, "model.safetensors").stat().st_size > 900_000
        print(f"train, predict and export work on {run['instruction_set']}")
