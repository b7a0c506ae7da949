"""Recognises the formats that are not read, and refuses each with a script that converts it."""

import re
from pathlib import Path
from typing import NamedTuple

from digitlab.data.readers.source import DataError, DataFile


class Remedy(NamedTuple):
    format: str
    packages: str
    suffix: str  # of the converted file
    converter: str  # a file in converters/


CONVERTERS = Path(__file__).with_name("converters")
MATLAB = Remedy("a MATLAB file", "scipy", ".npz", "matlab.py")
MATLAB_HDF5 = Remedy("a MATLAB 7.3 file", "h5py", ".npz", "matlab_hdf5.py")
HDF5 = Remedy("an HDF5 file", "h5py", ".npz", "hdf5.py")
ARFF = Remedy("an ARFF file", "pandas scipy", ".csv", "arff.py")
LIBSVM = Remedy("in LIBSVM's format", "scikit-learn", ".npz", "libsvm.py")
SPREADSHEET = Remedy("a spreadsheet", "pandas openpyxl", ".csv", "spreadsheet.py")
PICKLE = Remedy(
    "a pickle, which is never loaded because it can run any code; go on only if you trust it",
    "numpy",
    ".npz",
    "pickled.py",
)
TORCH = Remedy("a PyTorch pickle, which is never loaded", "torch", ".npz", "pytorch.py")
LIBSVM_ROW = re.compile(rb"(#.*\n)*[-+]?[\d.]+( +\d+:[-+\d.eE]+){3}")
PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
ARFF_START = re.compile(rb"(?i)(\s*%.*\n)*\s*@relation")


def remedy_for(name: str, start: bytes, members: list[str]) -> Remedy | None:
    """Recognise a format that needs converting, by a file's name, first bytes and zip members."""
    name = name.lower().removesuffix(".gz")
    if start.startswith(b"MATLAB"):
        return MATLAB_HDF5 if start.startswith(b"MATLAB 7.3") else MATLAB
    if "xl/workbook.xml" in members:
        return SPREADSHEET
    if "content.xml" in members:
        return SPREADSHEET._replace(packages="pandas odfpy")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return SPREADSHEET._replace(packages="pandas xlrd")
    if name.endswith((".pt", ".pth")):
        return TORCH
    if PICKLE_START.match(start) or name.endswith((".pkl", ".pickle")):
        return PICKLE
    if start.startswith(b"\x89HDF"):
        return HDF5
    if ARFF_START.match(start) or name.endswith(".arff"):
        return ARFF
    return LIBSVM if LIBSVM_ROW.match(start) else None


def refusal(file: DataFile, remedy: Remedy) -> DataError:
    is_packed = Path(file.path) != Path(str(file))
    return _with_script(str(file), file.relative if is_packed else file.path, remedy, is_packed)


def _with_script(
    place: str, given: str, remedy: Remedy, is_packed: bool, **options: object
) -> DataError:
    """Return a refusal whose script is the converter's source, and a call with these options."""
    converted = f"{Path(given).name.replace('.', '-')}{remedy.suffix}"
    problem = (
        f"it is {remedy.format}. To convert it, {'unpack it, ' if is_packed else ''}"
        f"install {remedy.packages} with pip, run this Python, and use {converted}"
    )
    keywords = "".join(f", {name}={value!r}" for name, value in options.items())
    # The file is made only once converting has worked, and never over another.
    call = (
        "import io\n"
        f"convert({given!r}, converted := io.BytesIO(){keywords})\n"
        f'with open({converted!r}, "xb") as file: file.write(converted.getvalue())'
    )
    source = (CONVERTERS / remedy.converter).read_text("utf-8")
    return DataError(place, problem, f"{source}\n{call}")
