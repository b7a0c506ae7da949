"""Names the PyTorch class of an activation or an optimiser, without importing PyTorch."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class TorchForm(NamedTuple):
    """The name of a PyTorch class, and its keyword arguments."""

    name: str
    options: Mapping[str, Any] = {}

    def build(self, namespace: object, *arguments: object, **more: object) -> Any:
        return getattr(namespace, self.name)(*arguments, **self.options, **more)

    def source(self, namespace: str, *arguments: str) -> str:
        """Write the call that `build` makes, as text for an exported script."""
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return f"{namespace}.{self.name}({', '.join([*arguments, *options])})"
