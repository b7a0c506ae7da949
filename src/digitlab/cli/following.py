"""Shows in the terminal how a run or a study is getting on."""

import math

from digitlab.api.run import Run
from digitlab.api.verbs import StudyEvent, TrainingEvent
from digitlab.cli.console import note, print_json
from digitlab.cli.progress import ProgressBar
from digitlab.cli.run_text import print_reading, print_summary
from digitlab.cli.study_text import print_look, print_plan, print_study, print_tuning
from digitlab.running.trainer import Update
from digitlab.studies.runner import InterimAnalysis, Runner
from digitlab.studies.tuning import Tuning
from digitlab.training.observers import Progress
from digitlab.training.record import Epoch
from digitlab.training.request import RunRequest
from digitlab.views.verdicts import as_flag
from digitlab.wording import counted


class Follower:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json, self._bar = as_json, ProgressBar()
        self._caption, self._ended = "epoch 1", 0

    def close(self) -> None:
        self._bar.close()

    def __call__(self, event: TrainingEvent | StudyEvent) -> None:
        match event:
            case RunRequest():
                self._begin_run(event)
            case Runner():
                for data in event.datasets:
                    print_reading(data)
                print_plan(event)
                self._bar.start()
            case Progress():
                self._bar.show(event.step / event.steps, self._caption)
            case Epoch():
                accuracy = f"validation accuracy {event.validation_accuracy:.2%}"
                is_scored = not math.isnan(event.validation_accuracy)
                self._caption = f"epoch {event.epoch:.4g}" + f": {accuracy}" * is_scored
            case Update():
                self._ended += event.is_last
                self._bar.show(event.fraction, f"{event.stage}: {counted(self._ended, 'run')} done")
            case Tuning():
                print_tuning(event)
            case InterimAnalysis():
                print_look(event)
            case _:
                self.close()
                event.naming = as_flag
                if self._as_json:
                    print_json(event.to_dict())
                elif isinstance(event, Run):
                    print_summary(event)
                else:
                    print_study(event, event.criterion.checkpoint)

    def _begin_run(self, request: RunRequest) -> None:
        print_reading(request.data)
        if request.selected.note and request.selected.backend.name == "torch":
            note(request.selected.note, "dim")
        if point := request.resume_from:
            note(f"Carrying on after {point.record.progress}.", "dim")
        self._bar.start()
