"""Experiments that a newcomer can start with one click. docs/lab.md has what each one showed."""

from typing import NamedTuple


class Question(NamedTuple):
    title: str
    watch: str
    fields: dict[str, str]


QUESTIONS = (
    Question(
        "Can a network learn too well?",
        "On 1,000 images, training loss falls to zero while validation loss climbs. "
        "See what unit dropout changes.",
        {
            "preset": "classic",
            "plan": "single",
            "seeds": "5",
            "train_images": "1000",
            "validation_images": "2000",
            "test_images": "",
            "epochs": "40",
            "measure": "final-loss",
            "vary": "dropout",
            "values": "0,0.5",
        },
    ),
    Question(
        "Can branches be dropped?",
        "Skip each branch half the time in training. Compare accuracy and time, "
        "then remove branches afterwards.",
        {
            "preset": "small",
            "plan": "baseline",
            "seeds": "3",
            "train_images": "10000",
            "validation_images": "2000",
            "test_images": "",
            "epochs": "20",
        },
    ),
    Question(
        "How much is luck?",
        "Train one network eight times, changing only the seed. "
        "Two single runs can differ this much by chance.",
        {
            "preset": "classic",
            "plan": "single",
            "seeds": "8",
            "train_images": "4000",
            "validation_images": "2000",
            "test_images": "",
            "epochs": "10",
        },
    ),
)
