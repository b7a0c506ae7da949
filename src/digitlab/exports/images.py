"""A figure as SVG, PDF or PNG, drawn by Kaleido in whichever browser is installed."""

from digitlab.exports.printing import NoBrowser, find_browser
from digitlab.views.figures import Figure
from digitlab.views.paper import PIXELS_PER_INCH, plot_for_paper

SUFFIXES = (".svg", ".pdf", ".png")
DOTS_PER_INCH = 300


def drawn(figure: Figure, suffix: str, inches: tuple[float, float] | None) -> bytes:
    import kaleido

    plot, browser = plot_for_paper(figure, inches), find_browser()
    options = {
        "format": suffix.removeprefix("."),
        "width": plot["layout"]["width"],
        "height": plot["layout"]["height"],
        "scale": DOTS_PER_INCH / PIXELS_PER_INCH if suffix == ".png" else 1,
    }
    try:  # Without MathJax, Kaleido loads nothing from the network.
        return bytes(
            kaleido.calc_fig_sync(plot, options, kopts={"path": browser, "mathjax": False})
        )
    except (OSError, RuntimeError) as error:
        raise NoBrowser(f"{browser} could not draw the figure ({type(error).__name__})") from error
