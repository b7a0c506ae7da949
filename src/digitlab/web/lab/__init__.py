"""Handles the page's requests as bytes in and bytes out, whatever the transport."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import IO, Literal, NamedTuple

import msgspec

from digitlab import wording
from digitlab.data import mnist
from digitlab.data.dataset import DataInfo
from digitlab.errors import DigitlabError, InputError
from digitlab.exports.bundles import importing
from digitlab.running.prepare import prepare_alone
from digitlab.running.trainer import Batch
from digitlab.running.user_objects import UserObjects
from digitlab.settings.options import STORED
from digitlab.store import Store
from digitlab.studies import catalogue, coursework, resuming
from digitlab.studies.coursework import Attempt
from digitlab.studies.criterion import Question
from digitlab.studies.design.layout import Layout
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import Runner
from digitlab.training.observers.frames import frame_steps
from digitlab.web.lab import downloads, panels
from digitlab.web.lab.films import Replay
from digitlab.web.lab.form import FIELDS, read_form, without_flags
from digitlab.web.lab.host import DIFFERING_FIELDS, Host
from digitlab.web.lab.lessons import Lesson
from digitlab.web.lab.lessons.answering import record_answer
from digitlab.web.lab.lessons.files import built_in
from digitlab.web.lab.open_study import OpenStudy
from digitlab.web.lab.page_state import PageState, Picture, View
from digitlab.web.lab.panels import watch
from digitlab.web.lab.session import FILMED, Session
from digitlab.web.lab.shelf import what_goes

KEPT_OPEN = 4
NOT_HERE = "it has been deleted, or was made on another computer. Run trains it afresh."


Work = Session | Replay


class Request(msgspec.Struct, frozen=True):
    state: dict[str, str] = {}  # the URL's query: the form's fields and the view
    target: dict[str, str] | None = None  # the state that the visitor acted on, if that was another
    panels: list[str] = []
    subject: str = ""  # what to download, stop or delete, or the new name
    typed: dict[Literal["student", "written"], str] = {}  # into the form that hands lessons in
    picture: Picture | None = None
    frames: tuple[str, int] | None = None  # the player's film, and how many frames it has


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    filename: str | None = None  # if this is a file to save, and not JSON


class Lab:
    """Answers the page's requests. Its host must advance work given to `on_start` to its end."""

    def __init__(
        self,
        store: Store,
        on_start: Callable[[Work], object],
        host: Host | None = None,
        lessons: Mapping[str, Lesson] = {},
    ) -> None:
        """Take a teacher's own `lessons`, which come before the built-in ones."""
        self.lessons = {**lessons, **built_in(), **lessons}
        self._replay: Replay | None = None
        self.store, self.on_start, self.host = store, on_start, host or Host()
        self.session: Session | None = None
        self._opened: dict[str, OpenStudy] = {}
        self._changing = threading.RLock()

    def stop(self) -> None:
        if self.session:
            self.session.stopping = True
        if self._replay and self._replay.film.is_growing:
            self._replay.film.is_abandoned = True

    def handle(self, action: str, body: bytes) -> Reply:
        try:
            request = msgspec.json.decode(body, type=Request)
            state, notice = request.state, ""
            target = state if request.target is None else request.target
            if action == "download":
                filename, content = downloads.download(request.subject, self._page_state(target))
                return Reply(content, filename=filename)
            if action == "draft":
                with self._changing:
                    coursework.save_draft(
                        self.store, self._page_state(target).drafts[0], request.typed
                    )
                return Reply(b"{}")
            if action == "weigh":
                return Reply(
                    msgspec.json.encode({"question": what_goes(self.store, request.subject)})
                )
            if action == "start":
                begin = self._take_lesson if request.subject == "lesson" else self._start
                state = state | {"id": begin(target), "run": ""}
            elif action == "resume":
                self._resume(request.subject or target.get("id", ""))
            elif action == "replay":
                self._begin_replay(self._page_state(target))
            elif action == "prefetch":
                page = self._page_state(target)
                self._require_images(page.experiment.layout, page.data.info)
            elif action == "rename":
                with self._changing:
                    self._open(target.get("id", "")).rename(request.subject)
            elif action == "stop":
                if self.session and request.subject == self.session.study.record.id:
                    self.stop()
            elif action == "student":
                with self._changing:
                    coursework.switch_student(self.store, request.subject)
                state = {name: value for name, value in state.items() if name != "student"}
            elif action == "delete":
                state, notice = self._delete(request.subject, state)
            elif action != "view":
                return _refusal(404, f"there is no action {action!r}")
            drawn = self._draw(state, request)
            return Reply(msgspec.json.encode(drawn | {"notice": notice}))
        except (InputError, msgspec.DecodeError, UnicodeDecodeError) as error:
            return _refusal(400, str(error))
        except DigitlabError as error:
            return _refusal(500, str(error))

    def import_file(self, file: IO[bytes], name: str) -> Reply:
        try:
            arrival = importing.import_file(self.store, file, name, self.host.free_bytes())
        except DigitlabError as error:
            return _refusal(400, str(error))
        self._opened.pop(arrival.id, None)
        told = {"id": arrival.id, "kind": arrival.kind, "sentence": arrival.sentence}
        return Reply(msgspec.json.encode(told))

    def _draw(self, state: dict[str, str], request: Request) -> dict[str, object]:
        if unknown := set(request.panels) - set(panels.PANELS):
            raise InputError(f"there is no panel {min(unknown)!r}")
        page = replace(self._page_state(state), picture=request.picture)
        opened, session = page.opened, self.session
        # Counted before drawing, so that the page asks again for whatever happens meanwhile.
        progress = {
            "id": opened.id if opened else "",
            "busy": page.busy,
            "stopping": bool(session and session.stopping),
            "standing": opened and [opened.is_elsewhere, opened.study.record.status],
            "ended": opened.ended if opened else 0,
            "epochs": sum(map(len, opened.histories().values())) if opened else 0,
        }
        return {
            **progress,
            "film": watch.film_update(page, request.frames),
            "panels": {name: panels.render(name, page) for name in request.panels},
            "student": page.student_key if "whose" in request.panels else None,
            "linked": list(DIFFERING_FIELDS),
            "defaults": dict.fromkeys(FIELDS, "") | dict(self.host.first_experiment),
        }

    def _page_state(self, state: Mapping[str, str]) -> PageState:
        view = _read_view(state)
        session = self.session
        lesson = self.lessons.get(view.lesson)
        fixed = lesson.fields if lesson and lesson.goal else {}
        fields = {**self.host.first_experiment, **state, **fixed}
        data, errors = mnist.load(), {}
        try:
            data = self.store.dataset(fields["data"]) if fields.get("data") else data
        except DigitlabError:
            errors["data"] = "is no longer in the store; upload it again"
        experiment = read_form(fields, data.info, self.store, errors, self.host.check)
        experiment.fixed = fixed.keys()
        id = view.id or (session.study.record.id if session and session.running else "")
        opened, problem = None, None
        try:
            opened = self._open(id) if id else None
        except InputError:
            problem = NOT_HERE
        except DigitlabError as error:
            problem = str(error)
        if opened and "checkpoint" not in state:  # so that the tables match the verdicts
            view = msgspec.structs.replace(view, checkpoint=opened.study.criterion.checkpoint)
        return PageState(
            self.host, self.store, data, experiment, view, session, opened, problem, self.lessons
        )

    def _open(self, id: str) -> OpenStudy:
        with self._changing:
            session = self.session
            if id in self._opened and self._opened[id].is_outdated():
                del self._opened[id]
            if id not in self._opened:
                if session and session.running and id == session.study.record.id:
                    opened = OpenStudy(self.store, session.study, session)
                else:
                    opened = OpenStudy.stored(self.store, id)
                self._keep_open(id, opened)
            return self._opened[id]

    def _start(self, state: dict[str, str]) -> str:
        """Start the form's run or study, and return its ID."""
        with self._changing:
            self._check_idle()
            page = self._page_state(state)
            name, lesson = page.view.lesson, self.lessons.get(page.view.lesson)
            attempt = lesson.attempt(name, "", page.student_key) if lesson and lesson.goal else None
            return self._begin(self._runner(page, attempt))

    def _take_lesson(self, state: dict[str, str]) -> str:
        """Start a lesson's study with the visitor's guess, unless they have guessed before."""
        with self._changing:
            view = _read_view(state)
            lesson = self.lessons.get(view.lesson)
            if lesson is None or view.guess is None or view.guess >= len(lesson.guesses):
                raise InputError("make a guess first")
            page = self._page_state(
                lesson.fields | {k: state[k] for k in state.keys() & {"student"}}
            )
            if earlier := page.shelf.attempt(page.student_key, view.lesson, lesson):
                return earlier.record.id
            self._check_idle()
            attempt = lesson.attempt(view.lesson, lesson.guesses[view.guess].text, page.student_key)
            return self._begin(self._runner(page, attempt))

    def _check_idle(self) -> None:
        if self.session and self.session.running:
            raise InputError("another experiment is training; stop it, or wait for it")

    def _begin(self, runner: Runner | Batch) -> str:
        self.stop()  # This stops any replay.
        last, answer = self.session, partial(record_answer, lessons=self.lessons, store=self.store)
        session = self.session = Session(runner, answer)
        if last and last.film and session.film and _are_tries(last.study, session.study):
            session.film.earlier = [(each.step, each.validation) for each in last.film.frames]
        self._keep_open(session.study.record.id, OpenStudy(self.store, session.study, session))
        self.on_start(session)
        return session.study.record.id

    def _keep_open(self, id: str, opened: OpenStudy) -> None:
        self._opened.pop(id, None)
        self._opened[id] = opened
        for oldest in list(self._opened)[:-KEPT_OPEN]:
            del self._opened[oldest]

    def _begin_replay(self, page: PageState) -> None:
        with self._changing:
            self._check_idle()
            if page.opened is None or (run := page.opened.study[page.filmed_cell]) is None:
                raise InputError("there is no run to replay")
            self.host.require_for([run.record.spec], run.record.data)
            self.stop()
            self._replay = Replay(run)
            page.opened.films[page.filmed_cell] = self._replay.film
            self.on_start(self._replay)

    def _resume(self, id: str) -> None:
        with self._changing:
            if self.session and self.session.running and self.session.study.record.id == id:
                return  # It was asked for twice.
            self._check_idle()
            opened = self._open(id)
            self._require_images(opened.study.layout, *opened.study.record.datasets)
            self._begin(resuming.resumed(opened.study, UserObjects(self.store), self.host.executor))

    def _require_images(self, layout: Layout | None, *datasets: DataInfo) -> None:
        for number, data in enumerate(datasets) if layout else ():
            assert layout
            specs = [each.spec for each in layout.configurations if each.data == number]
            self.host.require_for(specs, data)

    def _runner(self, page: PageState, lesson: Attempt | None) -> Runner | Batch:
        form, executor = page.experiment, self.host.executor
        if form.design is None or form.layout is None:
            raise InputError(" ".join(map(form.sentence, form.errors)))
        self._require_images(form.layout, page.data.info)
        spec, *others = form.layout.specs()
        # A lesson, a name or a measure of its own is worth a study, even of one run.
        asks_more = lesson or form.design.configurations or form.design.question != Question()
        if not (others or form.layout.ranges or asks_more):
            request = prepare_alone(spec, page.data, form.backend, form.objects)
            filmed = request._replace(frame_steps=frame_steps(request.spec))
            return Batch([filmed], executor, self.store).claim()
        return Runner(
            form.design,
            form.layout,
            [page.data],
            form.objects,
            executor,
            backend=form.backend,
            fresh=True,
            filmed=FILMED,
            lesson=lesson,
        ).claim()

    def _delete(self, id: str, state: dict[str, str]) -> tuple[dict[str, str], str]:
        """Delete by ID, and return the page's state without what is gone, and a message."""
        with self._changing:
            session = self.session
            names = {STORED + data.id: data.name for data in self.store.datasets()}
            gone = catalogue.delete(self.store, id)
            self._opened = {key: each for key, each in self._opened.items() if each.running}
            if session and not session.running:
                self.session = None
            notice = " ".join(
                wording.copy_deleted(names[each]) for each in gone[1:] if each in names
            )
            return (state | {"id": ""} if state.get("id") in gone else state), notice


def _are_tries(*studies: StudyRuns) -> bool:
    """Whether these are single runs on one data set."""
    records = [each.record for each in studies]
    return len({(each.size, each.data.sha256) for each in records}) == records[0].size == 1


def _read_view(state: Mapping[str, str]) -> View:
    """Read the view from a link. A part that makes no sense takes its default."""
    parts = {}
    for name in View.__struct_fields__:
        with contextlib.suppress(msgspec.ValidationError, KeyError):
            parts[name] = getattr(msgspec.convert({name: state[name]}, View, strict=False), name)
    return View(**parts)


def _refusal(status: int, message: str) -> Reply:
    return Reply(msgspec.json.encode({"error": without_flags(message)}), status)
