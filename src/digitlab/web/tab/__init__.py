"""The lab inside a visitor's tab. It runs under Pyodide, and is called by static/worker.js."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from digitlab.arrays import Indices
from digitlab.data import mnist
from digitlab.data.dataset import DataInfo
from digitlab.data.mnist.pieces import Catalogue, PartialMnist, Piece
from digitlab.data.split import split
from digitlab.errors import InputError
from digitlab.running import cost
from digitlab.running.executors import LocalExecutor
from digitlab.settings.spec import DEFAULTS, Spec
from digitlab.store import Store, locks
from digitlab.web.lab import Lab, Work
from digitlab.web.lab.host import DIFFERING_FIELDS, NONE, Host, ImagesMissing
from digitlab.web.lab.lessons import Lesson

# These are written when the site is built.
CATALOGUE, LESSONS = (Path(__file__).with_name(name) for name in ("mnist.json", "lessons.json"))
MOST_WORKING_BYTES, MOST_STORED_BYTES = 700_000_000, 1_000_000_000


class TabHost(Host):
    in_tab = True
    backends = ("webgpu", "native", "reference")
    first_experiment = Host.first_experiment | DIFFERING_FIELDS
    executor = LocalExecutor(jobs=1, threads=1)

    def __init__(self, images: PartialMnist, store: Store) -> None:
        self.images, self.store = images, store
        self.wanted: set[Piece] = set()

    def check(self, specs: Sequence[Spec], data: DataInfo, runs: int) -> None:
        remedy = "choose a smaller one or fewer seeds, or use the installed package"
        if max(cost.memory(spec, data) for spec in specs) > MOST_WORKING_BYTES:
            raise InputError(f"this network is too large for a tab; {remedy}")
        # Two checkpoints of weights and of probabilities, and stored runs stay in memory.
        new = (
            sum(8 * (data.network(spec).parameters + 10 * spec.test_images) for spec in specs)
            * runs
            / len(specs)
        )
        if new > MOST_STORED_BYTES:
            raise InputError(
                f"this study's {new / 1e9:.1f} GB of results are too large for a tab; {remedy}"
            )
        if new > self.free_bytes():
            raise InputError("this tab has no room for more results; delete some earlier runs")

    def free_bytes(self) -> int:
        return MOST_STORED_BYTES - sum(
            path.stat().st_size for path in self.store.root.glob("*/*/*")
        )

    def require(self, pool: Indices = NONE, test: Indices = NONE) -> None:
        if missing := self.images.missing_pieces(pool, test):
            self.wanted.update(missing)
            raise ImagesMissing("These images have not been downloaded.")

    def require_for(self, specs: Sequence[Spec], data: DataInfo) -> None:
        self.require(*self._indices(specs, data))

    def bytes_to_download(self, specs: Sequence[Spec], data: DataInfo) -> int:
        return sum(piece.size for piece in self.images.missing_pieces(*self._indices(specs, data)))

    def _indices(self, specs: Sequence[Spec], data: DataInfo) -> tuple[Indices, Indices]:
        # A run from trained weights needs every image, to leave out those the start trained on.
        if any(spec.start_from != DEFAULTS["start_from"] for spec in specs):
            return np.arange(mnist.INFO.pool_images), np.arange(mnist.INFO.test_images)
        if not data.bundled:  # It came whole, in an imported file.
            return NONE, NONE
        distinct = {(s.train_images, s.validation_images, s.test_images, s.keep): s for s in specs}
        trains, validations, tests = zip(
            *(split(self.images.data, s) for s in distinct.values()), strict=True
        )
        return np.concatenate(trains + validations), np.concatenate(tests)


class Tab:
    def __init__(self, home: str) -> None:
        images = PartialMnist(msgspec.json.decode(CATALOGUE.read_bytes(), type=Catalogue))
        store = Store(Path(home))
        mnist.use_copy(images.data)
        self.host, self._work = TabHost(images, store), list[Work]()
        lessons = msgspec.json.decode(LESSONS.read_bytes(), type=dict[str, Lesson])
        self.lab = Lab(store, self._work.append, self.host, lessons)

    def handle(self, action: str, body: str) -> Any:
        """Return a reply's content and file name, and the pieces to add before asking again."""
        from pyodide.ffi import to_js

        self.host.wanted.clear()
        reply = self.lab.handle(action, body.encode())
        return to_js([reply.body, reply.filename, [[p.path, p.size] for p in self.host.wanted]])

    def import_file(self, name: str, content: Any) -> str:
        return self.lab.import_file(io.BytesIO(content.to_bytes()), name).body.decode()

    def exchange_training(self, elsewhere: str) -> str:
        """Take the IDs that other tabs are training, and return this tab's."""
        locks.in_other_tabs = set(elsewhere.split())
        return " ".join(locks.in_this_tab)

    def add_piece(self, path: str, content: Any) -> bool:
        return self.host.images.add(path, content.to_bytes())

    def advance(self) -> bool:
        """Train for a moment, and return whether there is more to do."""
        if self._work and not self._work[0].advance():
            del self._work[0]
        return bool(self._work)
