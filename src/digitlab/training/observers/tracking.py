"""Records the measures that `--track` names."""

from time import perf_counter

from digitlab.errors import DigitlabError
from digitlab.model.weights import Weights
from digitlab.training.observers import Observer, Observing


class Tracking(Observer):
    """Takes each tracked measure on the validation images. One that fails leaves a gap."""

    def after_epoch(self, weights: Weights) -> Observing:
        run, record, columns, started = self.run, self.run.record, {}, perf_counter()
        for name, tracker in run.request.trackers.items():
            images = run.pool.take(run.split.validation)
            try:
                columns[name] = tracker(run.request.all_code, record, weights, images)
            except DigitlabError as error:
                cause = f"at step {run.progress.step:,}, {getattr(error, 'message', error)}"
                record.failed_measures = {name: cause} | record.failed_measures
        record.evaluation_seconds += perf_counter() - started
        yield from ()
        return columns
