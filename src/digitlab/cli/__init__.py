"""The command line. Commands import the rest of the package only when they run."""

import contextlib
import gc
import io
import os
import sys
from typing import Annotated

import typer

from digitlab._version import VERSION
from digitlab.cli import asking, browse, predicting, serving, sharing, training
from digitlab.cli.console import JsonOnly, complain
from digitlab.cli.options import Verb, Verbs
from digitlab.errors import CodeError, DigitlabError, InputError, SettingError
from digitlab.settings.description import flag

app = typer.Typer(
    cls=Verbs,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    serving.serve,
    training.train,
    training.study,
    training.resume,
    browse.runs,
    asking.show,
    asking.evaluate,
    asking.compare,
    predicting.predict,
    sharing.report,
    sharing.export,
    sharing.import_,
    browse.rename,
    browse.delete,
    serving.site,
):
    app.command(command.__name__.removesuffix("_"), cls=Verb)(command)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    port: serving.Port = None,
    no_browser: serving.NoBrowser = False,
    lessons: serving.Lessons = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Train, compare and inspect small networks on MNIST and data like it."""
    if version:
        print(f"digitlab {VERSION}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        serving.serve(port, no_browser, lessons)


def run(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for bad input, 1 for failure, 130 for Ctrl-C.

    Given no arguments, Typer takes the process's own, and on Windows expands their wildcards.
    """
    as_json = "--json" in (sys.argv if arguments is None else arguments)
    try:
        with contextlib.redirect_stdout(JsonOnly() if as_json else sys.stdout):
            return app(arguments, prog_name="digitlab", standalone_mode=False) or 0
    except SettingError as error:
        complain(f"{flag(error.setting)} {error.problem}")
        return 2
    except typer.TyperException as error:
        complain(f"{error.format_message()} See --help.")
        return 2
    except InputError as error:
        complain(error.message, error.script)
        return 2
    except CodeError as error:
        complain(error.message, error.trace)
        return 1
    except DigitlabError as error:
        complain(str(error))
        return 1
    except MemoryError:
        complain("there is not enough memory for that")
        return 1
    except OSError as error:
        complain(f"{error.filename or 'the output'}: {error.strerror}")
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return 130


def main() -> None:
    # The kernel brings its own threads; BLAS's would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Importing makes many objects, and no garbage.
    for stream in (sys.stdout, sys.stderr):
        # On Windows, redirected streams default to a code page that cannot encode many class names.
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    status = run()
    gc.freeze()  # Python would otherwise search all of PyTorch for garbage as it exits.
    sys.exit(status)
