"""The same training in PyTorch, written to be fast: data resident, no loader, a fused optimiser."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from digitlab.data.dataset import Part
from digitlab.data.pixels import as_floats
from digitlab.model.network import Network
from digitlab.settings.spec import Spec

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": nn.functional.gelu,  # The exact one is PyTorch's faster.
}


class Model(nn.Module):
    def __init__(self, spec: Spec, network: Network) -> None:
        super().__init__()
        self.spec, self.network, self.drop_rates = spec, network, spec.drop_rates
        stacks = [[layer.torch().build(nn) for layer in block.layers] for block in network.blocks]
        for first, *_ in () if spec.residual else stacks:
            nn.init.kaiming_normal_(first.weight)
            nn.init.zeros_(first.bias)
        blocks = [nn.Sequential(*stack) if stack[1:] else stack[0] for stack in stacks]
        self.convolutions = nn.ModuleList(blocks[: network.first_dense])
        self.layers = nn.ModuleList(blocks[network.first_dense :])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, h: Tensor) -> Tensor:
        spec, (*hidden, classifier) = self.spec, self.layers
        if self.convolutions:
            # Channels lie last throughout, so that nothing has to be copied.
            channels, height, width = self.network.input_shape
            h = h.view(-1, height, width, channels).permute(0, 3, 1, 2)
            for block in self.convolutions:
                h = ACTIVATIONS[spec.activation](block(h))
            h = h.permute(0, 2, 3, 1).flatten(1)
        for index, layer in enumerate(hidden):
            if not (spec.residual and index):
                h = layer(h)
            elif not (self.training and index in spec.drop_branches):
                h = h[:, : spec.widths[index]] + layer(h)
            elif torch.rand(()) >= (rate := self.drop_rates[index]):
                h = torch.add(h[:, : spec.widths[index]], layer(h), alpha=1 / (1 - rate))
            else:
                h = h[:, : spec.widths[index]]
            h = ACTIVATIONS[spec.activation](h)
            if spec.dropout:
                h = nn.functional.dropout(h, spec.dropout, self.training)
        logits: Tensor = classifier(h)
        return logits


def tensors(part: Part) -> tuple[Tensor, Tensor]:
    return torch.tensor(as_floats(part.images)), torch.tensor(part.labels).long()


def optimizer_for(spec: Spec, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    if spec.optimizer == "adam":
        return torch.optim.AdamW(parameters, spec.lr, weight_decay=spec.weight_decay, fused=True)
    return torch.optim.SGD(parameters, spec.lr, momentum=0.9, fused=True)


class Trainer:
    def __init__(self, spec: Spec, network: Network, train: Part, threads: int) -> None:
        torch.set_flush_denormal(True)
        torch.set_num_threads(threads)
        torch.manual_seed(spec.seed)
        self.spec, self.model = spec, Model(spec, network)
        self.images, self.labels = tensors(train)
        self.loss = nn.CrossEntropyLoss(label_smoothing=spec.label_smoothing)
        self.optimizer = optimizer_for(spec, self.model.parameters())
        # The fused SGD cannot start some layers' momentum later than others', as dropping needs.
        for parameter in self.model.parameters() if spec.optimizer == "sgd" else ():
            self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def epoch(self) -> None:
        self.model.train()
        for batch in torch.split(torch.randperm(len(self.labels)), self.spec.batch_size):
            self.optimizer.zero_grad()
            logits = self.model(self.images.index_select(0, batch))
            torch.autograd.backward(self.loss(logits, self.labels[batch]))
            self.optimizer.step()

    @torch.inference_mode()
    def score(self, images: Tensor, labels: Tensor) -> tuple[float, float]:
        """Accuracy and loss."""
        logits = self.model.eval()(images)
        accuracy = (logits.argmax(1) == labels).float().mean()
        return float(accuracy), float(nn.functional.cross_entropy(logits, labels))

    def run(self, validation: Part, test: Part) -> tuple[float, float]:
        """Trains with validation and selection. Returns the selected and final test accuracy."""
        held_out, tested, best = tensors(validation), tensors(test), float("-inf")
        for _ in range(self.spec.epochs):
            self.epoch()
            accuracy, loss = self.score(*held_out)
            merit = accuracy if self.spec.select == "accuracy" else -loss
            if merit > best:
                best, selected = merit, {k: v.clone() for k, v in self.model.state_dict().items()}
        final = self.score(*tested)[0]
        self.model.load_state_dict(selected)
        return self.score(*tested)[0], final
