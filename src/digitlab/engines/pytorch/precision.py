"""Sets how exactly CUDA multiplies, and puts the user's own choices back afterwards."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


@contextlib.contextmanager
def cuda_arithmetic(*, tf32: bool) -> Iterator[None]:
    """Allow or forbid TF32 in cuBLAS and in cuDNN, and hold cuDNN to repeatable algorithms.

    PyTorch has an older and a newer set of flags. The older getters, which `torch.compile` calls,
    raise unless the two agree (PyTorch's issue 166387), so both are set.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    operations = (backends.cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn)
    precisions = [operation.fp32_precision for operation in operations]
    choice_of_algorithms = cudnn.deterministic, cudnn.benchmark
    matmul = "highest"
    with contextlib.suppress(RuntimeError):  # The user has set the newer flags alone.
        matmul = torch.get_float32_matmul_precision()
    cudnn_had_tf32 = cudnn.conv.fp32_precision == "tf32"

    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    cudnn.allow_tf32 = tf32
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "tf32" if tf32 else "ieee"
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        cudnn.allow_tf32 = cudnn_had_tf32
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision
        cudnn.deterministic, cudnn.benchmark = choice_of_algorithms
