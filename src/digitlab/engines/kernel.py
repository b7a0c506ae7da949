"""Finds and loads the compiled kernel. The structures mirror kernel/kernel.h's field by field."""

import ctypes
import functools
import sys
from ctypes import POINTER, Structure, c_float, c_int32, c_uint32, c_void_p
from pathlib import Path

from digitlab.errors import EngineError

BLOCK, LINE = 64, 16  # floats in a panel's row, and in a cache line or the widest vector
COUNTER_BYTES = 128
FOLDER = Path(__file__).with_name("libraries")
WEBASSEMBLY = FOLDER / "simd128.wasm"  # the site renames it to .so, as Pyodide expects
ACTIVATION_CODES = {"relu": 0, "sigmoid": 1, "tanh": 2, "gelu": 3, "linear": 4}
NORM_CODES = {"batch normalisation": 1, "layer normalisation": 2}
OPTIMIZER_CODES = {"sgd": 1, "adam": 2}
X86_LEVELS = ("sse2", "avx2", "avx512")


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Sheet(Structure):
    """A batch's values at one layer, with bit masks of where they are not zero."""

    _fields_ = _fields(c_void_p, "values by_row by_column")


class Maps(Structure):
    _fields_ = (("values", c_void_p), *_fields(c_int32, "image panel"))


class Norm(Structure):
    _fields_ = (
        *_fields(c_int32, "kind positions units stride"),
        *_fields(Maps, "sums delta"),
        *_fields(c_void_p, "weights first second table"),
    )


class ConvolutionLayer(Structure):
    _fields_ = (
        *_fields(c_int32, "terms row_length pool by_filter input_size gradient_size"),
        *_fields(c_void_p, "corners offsets places input winners"),
        *_fields(c_void_p, "weights first second transposed gradients"),
        ("norm", Norm),
    )


class DenseLayer(Structure):
    _fields_ = (
        *_fields(c_int32, "inputs outputs bypass rows"),
        *_fields(c_void_p, "weights first second"),
        *_fields(Sheet, "input output delta slope sums"),
        ("norm", Norm),
    )


class Transform(Structure):
    _fields_ = (
        *_fields(c_int32, "channels height width deskew distort"),
        *_fields(c_void_p, "limits blur_y blur_x"),
    )


class NetworkLayout(Structure):
    _fields_ = (
        *_fields(c_int32, "convolution_count depth capacity activation optimizer"),
        *_fields(c_uint32, "seed dropout_below"),
        *_fields(c_float, "dropout_scale smoothing centre"),
        ("convolutions", POINTER(ConvolutionLayer)),
        ("lines", c_void_p),
        ("layers", POINTER(DenseLayer)),
        ("transform", Transform),
        ("gradient", Sheet),
    )


class Call(Structure):
    _fields_ = (
        *_fields(c_void_p, "pixels floats labels order"),
        *_fields(c_int32, "count batch_size"),
        ("seen", c_uint32),
        *_fields(c_void_p, "steps results"),
    )


class Team(Structure):
    """The threads that share a call, with their counters and scratch memory."""

    _fields_ = (
        *_fields(c_int32, "size scratch_size"),
        *_fields(c_void_p, "counters scratch yield_"),
    )


def _files() -> dict[str, Path]:
    return {
        path.stem: path
        for path in sorted(FOLDER.glob("*"))
        if path.suffix in (".so", ".dylib", ".dll")
    }


@functools.cache
def instruction_sets() -> tuple[str, ...]:
    """Return the builds of the kernel that this CPU can run, fastest first."""
    built = _files()
    if not built:
        raise EngineError("this installation has no compiled kernel")
    if X86_LEVELS[0] not in built:
        return tuple(built)
    return X86_LEVELS[library(X86_LEVELS[0]).x86_level() :: -1]


@functools.cache
def library(instruction_set: str) -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(_files()[instruction_set]))
    except (KeyError, OSError) as error:
        raise EngineError(f"the {instruction_set} kernel cannot be loaded ({error})") from error
    for entry in (loaded.train, loaded.evaluate, loaded.input_gradients):
        entry.argtypes = (POINTER(NetworkLayout), POINTER(Call), POINTER(Team), c_int32)
        entry.restype = None
    return loaded


@functools.cache
def yield_function() -> int | None:
    """Return the address of the system call that gives the core to another thread."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, c_void_p).value
