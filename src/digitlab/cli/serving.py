"""The commands that open the lab."""

import contextlib
import shlex
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from digitlab.cli.console import note, say
from digitlab.settings.options import PORT

Port = Annotated[str | None, typer.Option(metavar="N", help=f"The lab's port. {PORT.help}")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the lab's address.")]
Lessons = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE", help="A lesson of your own, or a folder of them. Repeat it for more."
    ),
]


def serve(port: Port = None, no_browser: NoBrowser = False, lessons: Lessons = None) -> None:
    """Open the lab in a browser. This is what plain `digitlab` does."""
    from digitlab.store import Store
    from digitlab.web import server
    from digitlab.web.lab.lessons.files import from_files
    from digitlab.web.server.access import PARAMETER, Secret

    own = from_files(lessons or ())
    with server.listen(None if port is None else PORT.parse(port)) as listener:
        secret = Secret()
        address = f"http://{server.HOST}:{listener.getsockname()[1]}/?{PARAMETER}="
        say(f"The lab is at {address}{secret.token} (Ctrl-C closes it)", wrap=False)
        if not no_browser:
            opened = f"{address}{secret.single_use}"
            threading.Thread(target=webbrowser.open, args=[opened], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            server.serve(listener, Store(), secret, own)


def site(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new folder, or an earlier site's.")
    ],
    lessons: Lessons = None,
) -> None:
    """Write the lab as a static site that trains inside each visitor's tab."""
    from digitlab.web.lab.lessons.files import from_files
    from digitlab.web.site import build

    own = from_files(lessons or ())
    note("Fetching Pyodide and the charts with npm, and the wheels with pip", "dim")
    megabytes = build(folder, own) / 1e6
    say(f"Wrote {folder} ({megabytes:.0f} MB). Put it on any file server, or try it with:")
    say(
        f"  python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(folder))}",
        wrap=False,
    )
