"""The commands that open the lab."""

import contextlib
import threading
import webbrowser
from typing import Annotated

import typer

from digitlab.cli.console import say
from digitlab.settings import PORT

Port = Annotated[str | None, typer.Option(metavar="N", help=f"The lab's port. {PORT.help}")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the lab's address.")]


def serve(port: Port = None, no_browser: NoBrowser = False) -> None:
    """Open the lab in a browser. This is what plain `digitlab` does."""
    from digitlab import server
    from digitlab.store import Store

    with server.listen(None if port is None else PORT.parse(port)) as listener:
        address = f"http://{server.HOST}:{listener.getsockname()[1]}/"
        say(f"The lab is at {address} (Ctrl-C closes it)")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            server.serve(listener, Store())
