"""Losses of a user's, in a module that another process imports as this one did."""

import os
import random
import time

import numpy as np
import torch
from torch.nn.functional import cross_entropy

LATE_SCALE = 1


def leaving_traces(folder):
    """Return a loss that is a closure, as in a notebook, and draws from every generator."""

    def noisy(logits, labels):
        (folder / str(os.getpid())).touch()
        scale = random.random() + np.random.rand() + torch.rand(())  # noqa: NPY002
        return scale * cross_entropy(logits, labels)

    return noisy


def scaled_in_short_batches(logits, labels):
    return cross_entropy(logits, labels) * (LATE_SCALE if len(labels) < 64 else 1)


def holding(lock):
    def locked(logits, labels):
        with lock:
            return cross_entropy(logits, labels)

    return locked


def doubled_in(process):
    return lambda logits, labels: cross_entropy(logits, labels) * (1 + (os.getpid() == process))


def fatal_outside(process):
    def fatal(logits, labels):
        if len(labels) < 64 and os.getpid() != process:
            os._exit(1)
        time.sleep(0.02)
        return cross_entropy(logits, labels)

    return fatal
