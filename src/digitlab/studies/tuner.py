"""Trains the trials of a study's tuning. Only their outcomes are stored, with the study."""

import hashlib
import math
from collections.abc import Callable, Generator, Iterable

import msgspec

from digitlab.analysis.model import Model
from digitlab.errors import CodeError, SettingError
from digitlab.running.executors import Executor
from digitlab.running.reuse import is_repeatable, reuse_key
from digitlab.running.trainer import Batch
from digitlab.settings.resolving import with_value
from digitlab.settings.spec import Spec
from digitlab.studies import tuning
from digitlab.studies.asking import Measurer
from digitlab.studies.design.layout import Configuration
from digitlab.studies.record import StudyRecord
from digitlab.studies.tuning import Outcome, Search, Tuning
from digitlab.training.record import Result
from digitlab.training.request import RunRequest

Requesting = Callable[[Spec, Configuration], RunRequest]


class Tuner:
    def __init__(
        self, record: StudyRecord, request: Requesting, measurer: Measurer, executor: Executor
    ) -> None:
        self._record, self._request_for = record, request
        self._measurer, self._executor = measurer, executor
        self._others: dict[str, Outcome] = {}
        self._training: dict[str, RunRequest] = {}  # by the run's ID

    def learn_from(self, studies: Iterable[StudyRecord]) -> None:
        """Take other studies' outcomes, so that an equal trial need not train again."""
        for study in studies:
            if not study.imported:
                self._others |= _repeatable(study.outcomes)

    def continue_from(self, earlier: StudyRecord) -> None:
        self._record.outcomes, self._record.tunings = _repeatable(earlier.outcomes), earlier.tunings

    def tune(self, setting: str) -> Generator[Batch, None, list[Tuning]]:
        """Yield each round's batch, which is trained before this goes on."""
        layout, sign = self._record.layout, self._record.design.sign
        searches = {
            each: Search(setting, layout.ranges[setting], sign)
            for each in layout.configurations
            if setting in each.tuned
        }
        rounds = zip(*(search.rounds() for search in searches.values()), strict=True)
        for number, values in enumerate(rounds, 1):
            trials = [
                (search, value, self._request(each, search, value))
                for (each, search), own in zip(searches.items(), values, strict=True)
                for value in own
            ]
            requests = [request for *_, request in trials if not self._is_known(request)]
            if requests:
                batch = Batch(requests, self._executor, title=f"Tuning {setting}, round {number}")
                self._training = dict(zip(batch.ids, requests, strict=True))
                yield batch
            for search, value, request in trials:
                outcome = self._record.outcomes[self._key(request)]
                search.outcomes.setdefault(value, []).append(outcome)
        return [search.result(each.label) for each, search in searches.items()]

    def note(self, result: Result) -> None:
        """Keep the outcome of a trial that has ended."""
        if result.record.status != "stopped":
            request = self._training[result.record.id]
            self._record.outcomes[self._key(request)] = self._outcome(request, result)

    def _outcome(self, request: RunRequest, result: Result) -> Outcome:
        record, criterion = result.record, self._record.design.criterion
        if result.weights is None:
            return Outcome(failed=record.status == "failed")
        checkpoint = criterion.checkpoint
        if criterion.is_recorded:
            score = criterion.on_validation(record)
        else:
            code = request.code.get("model")
            model = Model.trained(record, result.weights[checkpoint], checkpoint, code)
            try:
                score = self._measurer.on_validation(model, request.data)
            except (CodeError, SettingError):
                score = math.nan
        loss = record.row_at(checkpoint).validation_loss
        return Outcome(failed=True) if math.isnan(score) else Outcome(score, loss)

    def _request(self, configuration: Configuration, search: Search, value: float) -> RunRequest:
        """Return a trial, in which each setting yet to be tuned is in the middle of its range."""
        layout, tuned = self._record.layout, configuration.tuned
        spec = with_value(configuration.spec, search.setting, value)
        for name in tuned[tuned.index(search.setting) + 1 :]:
            grid = tuning.coarse_grid(name, layout.ranges[name])
            spec = with_value(spec, name, grid[len(grid) // 2])
        seed = tuning.seeds_for(layout.seeds[0])[value in search.outcomes]
        # Every run ends with a test, which nothing reads here.
        spec = spec.changed(seed=seed, track=(), test_images=1)
        if self._record.design.criterion.checkpoint == "final":
            spec = spec.changed(select="last")
        request = self._request_for(spec, configuration)
        return request._replace(is_trial=True, study=self._record.id)

    def _is_known(self, request: RunRequest) -> bool:
        key, outcomes = self._key(request), self._record.outcomes
        if key in self._others and is_repeatable(request.new_record()):
            outcomes.setdefault(key, self._others[key])
        return key in outcomes

    def _key(self, request: RunRequest) -> str:
        """Hash all that a trial's outcome depends on."""
        record, design = self._record, self._record.design
        question = design.measure_name, design.criterion.checkpoint, design.under
        # The user's measure may read what nobody sees, so its values serve one study alone.
        scope = record.sources and record.id
        parts = msgspec.json.encode([reuse_key(request.new_record()), question, scope])
        return hashlib.sha256(parts).hexdigest()[:20]


def _repeatable(outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
    """Leave out the failures, which may not happen again."""
    return {key: each for key, each in outcomes.items() if not each.failed}
