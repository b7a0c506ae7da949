"""How an entry says what it is in PyTorch and in ONNX, without importing either."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol


class TorchForm(NamedTuple):
    """A class of PyTorch's, and its keyword arguments."""

    name: str
    options: Mapping[str, Any] = {}

    def build(self, namespace: object, *arguments: object, **more: object) -> Any:
        return getattr(namespace, self.name)(*arguments, **self.options, **more)

    def source(self, namespace: str, *arguments: str) -> str:
        """The same call as `build`, as text for an exported script."""
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return f"{namespace}.{self.name}({', '.join([*arguments, *options])})"


class OnnxGraph(Protocol):
    def node(self, operator: str, *inputs: object, **attributes: object) -> str:
        """Adds a node, and returns its output's name. An input that is no name is a constant."""
