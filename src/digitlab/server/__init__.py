"""The HTTP door: serves the lab to this machine's browser, and to nobody else."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, UploadFile
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from digitlab.errors import DigitlabError, SettingError
from digitlab.lab import Lab, panels
from digitlab.lab.session import Session
from digitlab.server import uploads
from digitlab.store import Store
from digitlab.views import html

HOST, DEFAULT_PORT = "127.0.0.1", 8784
OWN_NAMES = (HOST, "localhost")
MAX_BODY_BYTES = 6_000_000  # a picture of 1,000 by 1,000 pixels fits
HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
        b"frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
]


class OwnPagesOnly:
    """A foreign Host is DNS rebinding, and a foreign Origin is another site's page calling us."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        app = self.app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            if host.partition(":")[0] not in OWN_NAMES or headers.get("origin") not in (
                None,
                f"http://{host}",
            ):
                app = JSONResponse({"error": "the lab answers only its own pages"}, 403)
        await app(scope, receive, send_with_headers)


def application(store: Store) -> Starlette:
    trainer = ThreadPoolExecutor(1)

    def train_to_the_end(session: Session) -> None:
        while session.advance():
            pass

    lab = Lab(store, on_start=lambda session: trainer.submit(train_to_the_end, session))

    async def act(request: Request) -> Response:
        reply = await run_in_threadpool(
            lab.handle, request.path_params["action"], await request.body()
        )
        if reply.filename is None:
            return Response(reply.body, reply.status, media_type="application/json")
        return Response(
            reply.body,
            headers={"x-filename": reply.filename},
            media_type="application/octet-stream",
        )

    async def upload(request: Request) -> Response:
        async with request.form(max_files=uploads.MAX_FILES) as form:
            files = [file for file in form.getlist("files") if isinstance(file, UploadFile)]
            try:
                name = await run_in_threadpool(
                    uploads.take_upload, store, files, str(form.get("class_names", ""))
                )
            except DigitlabError as error:
                return JSONResponse({"error": str(error)}, 400)
        return JSONResponse({"data": name})

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        lab.stop()  # so that a study under way is stored with its history
        trainer.shutdown()

    routes = [
        Route("/", lambda _: HTMLResponse(panels.page("lab/static/http.js"))),
        Route("/api/upload", upload, methods=["POST"], max_body_size=uploads.MAX_BYTES),
        Route("/api/{action}", act, methods=["POST"], max_body_size=MAX_BODY_BYTES),
        Route("/plotly.min.js", lambda _: FileResponse(html.plotly_script())),
        Mount("/lab/static", StaticFiles(directory=panels.FOLDER / "static")),
        Mount("/views/static", StaticFiles(directory=html.FOLDER / "static")),
    ]
    return Starlette(routes=routes, middleware=[Middleware(OwnPagesOnly)], lifespan=lifespan)


def listen(port: int | None) -> socket.socket:
    """On the port that was named; or else on the default, or any free one if that is taken."""
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise SettingError(
            "port",
            f"{port} cannot be used ({os.strerror(error.errno or 0)}); name another, or none",
        ) from error


def serve(listener: socket.socket, store: Store) -> None:
    """Returns after Ctrl-C."""
    config = uvicorn.Config(
        application(store), log_level="warning", ws="none", timeout_graceful_shutdown=2
    )
    uvicorn.Server(config).run([listener])
