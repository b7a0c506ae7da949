"""Counts the pictures read correctly in a folder whose file names begin with their digit."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from digitlab.api.verbs import predictor

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run", help="by default, the best-validated MNIST run")
    arguments = parser.parse_args()
    run = predictor(arguments.run)
    predictions = run.predict(arguments.folder)
    wrong = [p for p in predictions if p.label != Path(p.file or "").name[0]]
    print(f"{run}: {len(predictions) - len(wrong)} of {len(predictions)} pictures")
    for prediction in wrong:
        print(f"  {prediction.file}: {prediction.label or prediction.problem}")

    images, labels = run.test_part()
    inverted = (Image.fromarray(255 - image.reshape(28, 28)) for image in images)
    answers = run.predict(np.asarray(image.resize((112, 112))) for image in inverted)
    through = np.mean([p.label == str(label) for p, label in zip(answers, labels, strict=True)])
    print(f"its test images, enlarged four times and inverted: {through:.2%}")
