"""What an activation or a transform needs of an ONNX graph, declared without importing ONNX."""

from typing import Protocol


class OnnxGraph(Protocol):
    def node(self, operator: str, *inputs: object, **attributes: object) -> str:
        """Add a node, and return its output's name. An input that is not a name is a constant."""
