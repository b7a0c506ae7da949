"""Serves the lab over HTTP to the person who started it, and to nobody else."""

import contextlib
import mimetypes
import os
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from digitlab.errors import DigitlabError, SettingError
from digitlab.exports import bundles
from digitlab.store import Store
from digitlab.views import html
from digitlab.web.lab import Lab, Work, panels
from digitlab.web.lab.host import FOLDER
from digitlab.web.lab.lessons import Lesson
from digitlab.web.server import uploads
from digitlab.web.server.access import Guard, Secret

HOST, DEFAULT_PORT = "127.0.0.1", 8784
CONTENT_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
MAX_BODY_BYTES = 70_000_000  # A picture of 50 MB fits, in Base64.


def application(store: Store, secret: Secret, lessons: Mapping[str, Lesson] = {}) -> Starlette:
    # Windows' registry may say that a script is plain text, which no browser would run.
    for suffix, content_type in CONTENT_TYPES.items():
        mimetypes.add_type(content_type, suffix)
    trainer = ThreadPoolExecutor(1)

    def train_to_the_end(work: Work) -> None:
        while work.advance():
            pass

    lab = Lab(store, lambda work: trainer.submit(train_to_the_end, work), lessons=lessons)

    async def act(request: Request) -> Response:
        reply = await run_in_threadpool(
            lab.handle, request.path_params["action"], await request.body()
        )
        if reply.filename is None:
            return Response(reply.body, reply.status, media_type="application/json")
        return Response(
            reply.body,
            headers={"x-filename": quote(reply.filename)},
            media_type="application/octet-stream",
        )

    async def upload(request: Request) -> Response:
        chunks = request.stream()
        with tempfile.TemporaryDirectory(prefix="digitlab-") as scratch:
            try:
                received = uploads.Upload(Path(scratch), request.headers.get("content-type", ""))
                async for chunk in chunks:
                    await run_in_threadpool(received.write, chunk)
                return JSONResponse(await run_in_threadpool(received.store_in, store))
            except DigitlabError as error:
                async for _ in chunks:  # A browser reads no answer until it has sent everything.
                    pass
                return JSONResponse({"error": str(error)}, 400)

    async def take_import(request: Request) -> Response:
        with tempfile.TemporaryFile() as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
            name = request.query_params.get("name", "the file")
            reply = await run_in_threadpool(lab.import_file, file, name)
        return Response(reply.body, reply.status, media_type="application/json")

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        lab.stop()  # so that a study under way is stored with its history
        trainer.shutdown()

    routes = [
        Route("/", lambda _: HTMLResponse(panels.empty_page("web/lab/static/http.js"))),
        Route("/api/upload", upload, methods=["POST"], max_body_size=uploads.MAX_BYTES),
        Route("/api/import", take_import, methods=["POST"], max_body_size=bundles.MOST_BYTES),
        Route("/api/{action}", act, methods=["POST"], max_body_size=MAX_BODY_BYTES),
        Route("/plotly.min.js", lambda _: FileResponse(html.plotly_script())),
        Mount("/web/lab/static", StaticFiles(directory=FOLDER / "static")),
        Mount("/views/static", StaticFiles(directory=html.FOLDER / "static")),
    ]
    return Starlette(routes=routes, middleware=[Middleware(Guard, secret)], lifespan=lifespan)


def listen(port: int | None) -> socket.socket:
    """Listen on the named port, or else on the default, or on any free one if that is taken."""
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise SettingError(
            "port",
            f"{port} cannot be used ({os.strerror(error.errno or 0)}); name another, or none",
        ) from error


def serve(
    listener: socket.socket, store: Store, secret: Secret, lessons: Mapping[str, Lesson]
) -> None:
    """Serve the lab until Ctrl-C, `kill`, or the closing of its terminal."""
    sys.setswitchinterval(0.0005)  # Training would wait 5 ms for Python while a page is drawn.
    config = uvicorn.Config(
        application(store, secret, lessons),
        log_level="warning",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: setattr(server, "should_exit", True))
    server.run([listener])
