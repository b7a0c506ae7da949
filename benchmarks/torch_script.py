"""What `digitlab train` does, as a PyTorch script. Its argument is the number of threads."""

import sys

import peer_torch

from digitlab.data import mnist
from digitlab.data.split import split
from digitlab.settings.presets import PRESETS

if __name__ == "__main__":
    data, spec = mnist.load(), PRESETS["classic"]
    train, validation, _ = split(data, spec)
    trainer = peer_torch.Trainer(
        spec, data.info.network(spec), data.pool.take(train), int(sys.argv[1])
    )
    print(trainer.run(data.pool.take(validation), data.test))
