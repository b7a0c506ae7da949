"""Trains the built-in network's nn.Module by autograd, with any optimiser and loss."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from digitlab.arrays import Floats, Images
from digitlab.engines import checks
from digitlab.engines.protocol import EngineConfig, Minibatches, State
from digitlab.engines.pytorch import modules, optimization, saving
from digitlab.engines.pytorch.device import Devices
from digitlab.engines.pytorch.inputs import DeviceBatch, Inputs
from digitlab.engines.pytorch.replay import Replayer
from digitlab.errors import CodeError, DigitlabError
from digitlab.model.module import Layered
from digitlab.model.weights import Weights, from_state_dict, own_of, parameters_in

# How many values are prepared at once. On a CPU, they should fit its cache.
STAGED_VALUES = {"cpu": 1 << 20, "gpu": 1 << 24}
MAX_STAGED_STEPS = 128


class TorchEngine:
    def __init__(self, devices: Devices, config: EngineConfig) -> None:
        checks.check_config(config)
        self.config, self.network = config, config.network
        self.device = devices.take(config)
        self._inputs = Inputs(config, self.device.torch)
        self._loss = optimization.loss_of(config)
        self._own_losses: list[Tensor] = []  # of the steps under way
        self._counts = np.zeros(self.network.depth, np.int64)
        self.adapter = modules.adapter_for(config.code.get("model"), self.network)
        values = STAGED_VALUES["cpu" if self.device.name == "cpu" else "gpu"]
        steps = values // (config.batch_size * sum(self.network.sizes))
        self._staged_steps = int(np.clip(steps, 1, MAX_STAGED_STEPS))
        with self._running():
            self.module = self._new_module()
            self._replayer = None
            if self.device.has_graphs:
                self._replayer = Replayer(config, self.device, self._staged_steps)
        self._parameters = list(self.module.parameters())

    def _new_module(self) -> nn.Module:
        # Its inputs come deskewed already, also where the user's loss calls it.
        upright = replace(self.network, deskew=False)
        module = modules.built_in(upright, self.config.dropout, self.config.drop_rates)
        return module.to(self.device.torch)

    @contextlib.contextmanager
    def _running(self, *, exact: bool = False) -> Iterator[None]:
        """Use the device, and report an exception as a CodeError if the user's code takes part."""
        with self.device.in_use(exact=exact):
            try:
                yield
            except (DigitlabError, MemoryError, torch.OutOfMemoryError):
                raise
            except (Exception, SystemExit) as error:
                if not self.config.code:
                    raise
                raise CodeError.of(error) from error

    @functools.cached_property
    def _optimizers(self) -> optimization.Optimizers:
        """The run's optimisers, made on first use, since the user's may read the first weights."""
        if "optimizer" in self.config.code:
            return optimization.Optimizers.from_code(self.config, self.module)
        rate = self._replayer.rate if self._replayer else 1.0
        return optimization.Optimizers.built_in(self.config, self.module, rate)

    def train(self, steps: Minibatches) -> Floats:
        checks.check_steps(self.config, steps)
        with self._running(), torch.enable_grad():
            self.module.train()
            self._optimizers.set_mode(training=True)
            groups = steps.in_groups(self._staged_steps, self.config.batch_size)
            losses = torch.cat([self._train_group(group) for group in groups])
        self._counts += np.count_nonzero(steps.gains, axis=0)
        return self._download(losses)

    def logits(self, images: Images, gains: Floats) -> Floats:
        checks.check_images(self.network, images)
        checks.check_gains(self.network, gains[None])
        # Scoring is exact, so that exported models repeat the scores.
        with self._running(exact=True), torch.no_grad():
            self._set_eval_mode()
            logits = self._score(images, gains.tolist())
        return self._download(logits)

    def _score(self, images: Images, gains: Sequence[float]) -> Tensor:
        return self._forward(self._inputs.for_scoring(images), gains, ())

    def weights(self) -> Weights:
        return from_state_dict(self._state_dict())

    def _state_dict(self) -> Weights:
        with self._running():
            self._set_eval_mode()
            return modules.tensors_of(self.module.state_dict())

    def _set_eval_mode(self) -> None:
        self.module.eval()
        if "_optimizers" in vars(self):
            self._optimizers.set_mode(training=False)

    def set_weights(self, weights: Weights) -> None:
        if self.config.code:
            self._load(self.network.state_dict(weights))
        else:  # A CUDA graph holds the optimiser's tensors, so they are reset in place.
            self.set_state(State.initial(weights, self.config))

    def _load(self, state_dict: Weights) -> None:
        with self._running():
            modules.load_into(self.module, state_dict)
        self.__dict__.pop("_optimizers", None)

    def state(self) -> State:
        """Return the state of a run whose network and optimiser are built in."""
        with self.device.in_use():
            moments = [self._as_weights(self._state_of(name)) for name in self.config.moments]
            return State(self._as_weights(self._held), moments, self._counts.copy())

    def set_state(self, state: State) -> None:
        checks.check_state(self.config, state)
        with self.device.in_use():
            targets = [self._held, *map(self._state_of, self.config.moments)]
            for tensors, weights in zip(targets, [state.weights, *state.moments], strict=True):
                for tensor, array in zip(tensors, weights.values(), strict=True):
                    tensor.detach().copy_(self._inputs.array(np.moveaxis(array, -1, 0)))
            trained = parameters_in(state.weights)
            counts = [count for at, count in enumerate(state.counts) for _ in own_of(trained, at)]
            for step, count in zip(self._state_of("step"), counts, strict=True):
                step.fill_(int(count))
        self._counts[:] = state.counts

    def state_with_code(self) -> Any:
        """Return the state of a run with the user's own model, optimiser or loss, as plain data."""
        with self._running():
            holders: list[Any] = [self.module, *self._optimizers.all]
            state = {
                "tensors": [holder.state_dict() for holder in holders],
                "counters": saving.numeric_attributes(self._stateful_objects()),
                "random": list(self.device.random_states.values()),
            }
            return saving.as_plain(state)

    def set_state_with_code(self, plain: Any) -> None:
        state = saving.from_plain(plain)
        with self._running():
            holders: list[Any] = [self.module, *self._optimizers.all]
            for holder, tensors in zip(holders, state["tensors"], strict=True):
                holder.load_state_dict(tensors)
            self._optimizers.match_layouts()
            for each, counters in zip(self._stateful_objects(), state["counters"], strict=True):
                vars(each).update(counters)
        devices = self.device.random_states
        self.device.random_states = dict(zip(devices, state["random"], strict=True))

    def _stateful_objects(self) -> list[object]:
        return [*self.module.modules(), self._optimizers, *self._optimizers.all]

    @property
    def _held(self) -> list[Tensor]:
        """The parameters and the running statistics, in the order of the weights."""
        return [each for each in self.module.state_dict().values() if each.ndim]

    def _state_of(self, name: str) -> list[Tensor]:
        (optimizer,) = self._optimizers.all
        return [optimizer.state[parameter][name] for parameter in self._parameters]

    def _as_weights(self, tensors: Sequence[Tensor]) -> Weights:
        arrays = (tensor.detach().to("cpu", copy=True).numpy() for tensor in tensors)
        return from_state_dict({str(index): array for index, array in enumerate(arrays)})

    def _download(self, tensor: Tensor) -> Floats:
        """Copy a tensor to NumPy in a block of its own, so other runs can queue work first."""
        with self.device.in_use():
            return tensor.to("cpu", torch.float32).numpy()

    def _train_group(self, steps: Minibatches) -> Tensor:
        staged = self._inputs.for_training(steps)
        if self._replayer:
            names = ("step", *self.config.moments)
            changed = [*self._held, *(t for name in names for t in self._state_of(name))]
            logits = self._replayer.run(steps, staged, self._step, changed)
        else:
            batches = zip(
                *(torch.split(part, self.config.batch_size) for part in staged), strict=True
            )
            answers = []
            for batch, gains, rate in zip(
                batches, steps.gains.tolist(), steps.rates.tolist(), strict=True
            ):
                self._optimizers.set_rate(rate)
                answers.append(self._step(DeviceBatch(*batch), gains))
            logits = torch.cat(answers)
        losses = functools.partial(
            functional.cross_entropy, logits.float(), staged.labels, reduction="none"
        )
        if own := self._own_losses:
            objectives = torch.stack(own).repeat_interleave(self.config.batch_size)[: len(logits)]
            own.clear()
        else:
            objectives = losses(label_smoothing=self.config.label_smoothing)
        return torch.stack([losses(), objectives.to(logits.device, torch.float32)], dim=1)

    def _step(self, batch: DeviceBatch, gains: Sequence[float]) -> Tensor:
        """Train on one minibatch, and return its logits from before the update."""
        masks = batch.masks.split_with_sizes(self.network.widths, 1) if batch.masks.numel() else ()
        answers: list[Tensor] = []

        def gradients() -> Tensor:
            self._clear_gradients()
            logits = self._forward(batch.images, gains, masks)
            loss = self._loss(logits, batch.labels, self.adapter(batch.images), self.module)
            if "loss" in self.config.code and not answers:
                self._own_losses.append(loss.detach().reshape(()))
            answers.append(logits.detach())
            torch.autograd.backward(loss)
            return loss

        self._optimizers.step(gradients)
        if self._replayer:  # A graph must keep nothing that it allocates.
            self._clear_gradients()
        return answers[0]

    def _clear_gradients(self) -> None:
        """Set the gradients to None, so that the optimiser leaves a skipped branch alone."""
        for parameter in self._parameters:
            parameter.grad = None

    def _forward(self, images: Tensor, gains: Sequence[float], masks: Sequence[Tensor]) -> Tensor:
        assert isinstance(self.module, Layered)
        return self.module.run_layers(images, gains, masks)
