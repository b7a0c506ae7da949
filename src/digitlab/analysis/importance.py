"""Ranks a table's columns by how much the validation score falls when each is shuffled."""

from typing import NamedTuple

import numpy as np

from digitlab.analysis.model import Model
from digitlab.data.dataset import Coding
from digitlab.data.split import split
from digitlab.model.draws import Purpose, Stream
from digitlab.training import scoring

SCORED_ROWS = 1_000  # for each column. Fewer validation rows are shuffled several times over.
MOST_COLUMNS = 500


class Importance(NamedTuple):
    column: str
    accuracy_drop: float
    loss_rise: float


def importances(model: Model) -> list[Importance]:
    """Return each used column's permutation importance (Breiman, 2001), the largest first.

    There is none without columns, validation rows, or the data itself.
    """
    data, spec = model.record.data, model.record.spec
    columns = data.used_columns
    if not (0 < len(columns) <= MOST_COLUMNS and spec.validation_images and model.run.has_data):
        return []
    validation = split(model.run.dataset, spec).validation[:SCORED_ROWS]
    rows, labels = model.run.dataset.pool.take(np.tile(validation, SCORED_ROWS // len(validation)))
    others = rows[Stream(0, Purpose.SPLIT).permutation(2, len(rows))]
    sources, found = np.array(Coding.of(columns).sources), []
    before, _ = scoring.score(model.logits(rows), labels)
    for at, column in enumerate(columns):
        after, _ = scoring.score(model.logits(np.where(sources == at, others, rows)), labels)
        drop, rise = before.accuracy - after.accuracy, after.loss - before.loss
        found.append(Importance(column.name, drop, rise))
    return sorted(found, key=lambda each: each[1:], reverse=True)
