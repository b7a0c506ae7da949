"""Formats that are only named, each with a few lines of Python that convert it."""

import re
from pathlib import Path
from typing import NamedTuple

from digitlab.data.readers.formats.table import DataTable
from digitlab.data.readers.source import DataError, DataFile, Shape


class Remedy(NamedTuple):
    format: str
    packages: str
    suffix: str  # of the converted file
    script: str  # reads the path `given`, and writes to the open file `converted`


IMAGES_FIRST = """counts = [len(a) for a in arrays.values() if a.ndim == 1]
for name, a in arrays.items():
    if a.ndim > 1 and len(a) not in counts and a.shape[-1] in counts:
        arrays[name] = np.moveaxis(a, -1, 0)
np.savez(converted, **arrays)"""
MATLAB = Remedy(
    "a MATLAB file",
    "scipy",
    ".npz",
    """import numpy as np, scipy.io
arrays = {name: a.squeeze() for name, a in scipy.io.loadmat(given).items() if name[0] != "_"}
"""
    + IMAGES_FIRST,
)
MATLAB_HDF5 = Remedy(
    "a MATLAB 7.3 file",
    "h5py",
    ".npz",
    """import h5py, numpy as np
arrays = {name: a[()].T.squeeze() for name, a in h5py.File(given).items() if name[0] != "#"}
"""
    + IMAGES_FIRST,
)
HDF5 = Remedy(
    "an HDF5 file",
    "h5py",
    ".npz",
    """import h5py, numpy as np
file, names = h5py.File(given), []
file.visit(names.append)
arrays = {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
np.savez(converted, **{name.replace("/", "_"): a for name, a in arrays.items()})""",
)
ARFF = Remedy(
    "an ARFF file",
    "pandas scipy",
    ".csv",
    """import pandas as pd, scipy.io.arff
table = pd.DataFrame(scipy.io.arff.loadarff(given)[0])
table.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell).to_csv(
    converted, index=False)""",
)
LIBSVM = Remedy(
    "in LIBSVM's format",
    "scikit-learn",
    ".npz",
    """import math, numpy as np, sklearn.datasets
x, y = sklearn.datasets.load_svmlight_file(given, zero_based="auto")
side = math.isqrt(x.shape[1] - 1) + 1  # The format leaves out zeros at a row's end.
x.resize(len(y), side * side)
np.savez(converted, x=x.toarray(), y=y)""",
)
SPREADSHEET = Remedy(
    "a spreadsheet",
    "pandas openpyxl",
    ".csv",
    """import pandas as pd
pd.read_excel(given, header=None).to_csv(converted, header=False, index=False)""",
)
PICKLE = Remedy(
    "a pickle, which is never loaded because it can run any code; go on only if you trust it",
    "numpy",
    ".npz",
    """import gzip, pickle, numpy as np
opener = gzip.open if given.endswith(".gz") else open
data = pickle.load(opener(given, "rb"), encoding="latin1")
if not isinstance(data, dict):
    pairs = data if isinstance(data[0], (tuple, list)) and len(data[0]) == 2 else [data]
    parts = ["train", "val", "test"] if len(pairs) == 3 else ["train", "test"]
    data = {f"{k}_{part}": a for part, pair in zip(parts, pairs) for k, a in zip("xy", pair)}
np.savez(converted, **{str(name): a for name, a in data.items()})""",
)
TORCH = Remedy(
    "a PyTorch pickle, which is never loaded",
    "torch",
    ".npz",
    """import numpy as np, torch
data = torch.load(given, weights_only=True)
np.savez(converted, **(data if isinstance(data, dict) else dict(zip("xy", data))))""",
)
LIBSVM_ROW = re.compile(rb"(#.*\n)*[-+]?[\d.]+( +\d+:[-+\d.eE]+){3}")
PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
ARFF_START = re.compile(rb"(?i)(\s*%.*\n)*\s*@relation")


def remedy_for(name: str, start: bytes, members: list[str]) -> Remedy | None:
    """By a file's first bytes and, if it is a zip file, its members."""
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


def colour_table(table: DataTable, pixels: list[int], label: int, shape: Shape) -> DataError:
    reader = "pd.read_parquet(given)"
    if table.lines:
        skipped = table.lines[0] - 1
        reader = f'pd.read_csv(given, sep=None, engine="python", header=None, skiprows={skipped})'
    elif not table.header:
        reader = "pd.DataFrame(np.load(given))"
    height, width = shape
    script = f"""import numpy as np, pandas as pd
table = {reader}
pixels = table.iloc[:, {pixels[0]}:{pixels[-1] + 1}].to_numpy()
# If all the red comes first, then all the green, reshape to (-1, 3, {height}, {width}).
x = pixels.reshape(-1, {height}, {width}, 3)
np.savez(converted, x=x, y=table.iloc[:, {label}].to_numpy(str))"""
    format = f"a table of {height} × {width} colour images, whose channels may lie either way"
    is_packed = not Path(table.name).exists()
    given = Path(table.name).name if is_packed else table.name
    return _with_script(table.name, given, Remedy(format, "pandas", ".npz", script), is_packed)


def _with_script(place: str, given: str, remedy: Remedy, is_packed: bool) -> DataError:
    converted = f"{Path(given).name.replace('.', '-')}{remedy.suffix}"
    problem = (
        f"it is {remedy.format}. To convert it, {'unpack it, ' if is_packed else ''}"
        f"install {remedy.packages} with pip, run this Python, and use {converted}"
    )
    script = (
        "import io\n"
        f"given, converted = {given!r}, io.BytesIO()\n"
        f"{remedy.script}\n"
        f'with open({converted!r}, "xb") as file: file.write(converted.getvalue())'
    )
    return DataError(place, problem, script)
