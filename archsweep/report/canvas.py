"""The style and layout of all figures, and their encoding as palette PNGs."""

import io
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image, ImageOps

from archsweep.report.document import to_single_line

# The colorblind-safe palette of Okabe and Ito, with gray instead of yellow.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c8c8c")
MARKERS = "osD^vPX*"
PANELS_PER_ROW = 4
DEFAULT_PANEL_SIZE = (4.6, 2.9)
_DPI = 150
_RC_PARAMS: dict[Any, object] = {
    "font.size": 9,
    "text.parse_math": False,  # a name such as $x_1$ is not a formula
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # otherwise every draw measures the ticks to position the title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9e9e9",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "figure.dpi": _DPI,
}
# Left, bottom, right and top, in inches. Cropping the unused margin is much faster than a layout
# engine.
_MARGINS = (1.9, 1.5, 3.6, 0.4)


def render_as_png[**P](plot: Callable[P, Figure]) -> Callable[P, bytes]:
    """Decorate `plot` to return its figure as a PNG, independent of the user's rcParams."""

    @wraps(plot)
    def render_png(*args: P.args, **kwargs: P.kwargs) -> bytes:
        defaults = {
            key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"
        }
        with matplotlib.rc_context(defaults | _RC_PARAMS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does")
            canvas = FigureCanvasAgg(plot(*args, **kwargs))
            canvas.draw()
        return _encode_png(Image.fromarray(np.asarray(canvas.buffer_rgba())))

    return render_png


def _encode_png(image: Image.Image) -> bytes:
    image = image.crop(ImageOps.invert(image.convert("L")).getbbox()).convert("RGB")
    image = ImageOps.expand(image, 12, "white").quantize(method=Image.Quantize.FASTOCTREE)
    # The octree averages white with every color above 240, so no figure uses those.
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    palette[palette.min(axis=1) >= 240] = 255
    image.putpalette(palette.ravel().tolist())
    buffer = io.BytesIO()
    image.save(buffer, "png", dpi=(_DPI, _DPI))
    return buffer.getvalue()


def create_panels(
    count: int = 1, size: tuple[float, float] = DEFAULT_PANEL_SIZE, spacing: float = 0.7
) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels of `size` inches that are `spacing` inches apart."""
    column_count = min(count, PANELS_PER_ROW)
    row_count = -(-count // column_count)
    left, bottom, right, top = _MARGINS
    width = left + column_count * (size[0] + spacing) - spacing + right
    height = bottom + row_count * (size[1] + spacing) - spacing + top
    figure = Figure((width, height))
    panels = []
    for index in range(count):
        row, column = divmod(index, column_count)
        x = left + column * (size[0] + spacing)
        y = bottom + (row_count - 1 - row) * (size[1] + spacing)
        panels.append(figure.add_axes((x / width, y / height, size[0] / width, size[1] / height)))
    return figure, panels


def add_legend(axes: Axes, entries: Iterable[tuple[str, Artist]]) -> None:
    """Add a legend of the named artists in `entries` to the right of `axes`."""
    names, artists = zip(*entries, strict=True)
    axes.legend(
        artists,
        [shorten_label(name) for name in names],
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        borderaxespad=0,
    )


def shorten_label(text: str, max_length: int = 48) -> str:
    """Elide the middle of `text` if it exceeds `max_length`: related names differ at the ends."""
    text = to_single_line(text)
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2 - 1]}…{text[-(max_length // 2) :]}"


def configure_scale(axis: Axis, values: np.ndarray, min_log_ratio: float = 30) -> None:
    """Make `axis` logarithmic if `values` span `min_log_ratio`. Call it before plotting."""
    values = values[np.isfinite(values)]
    if values.size and values.min() > 0 and (ratio := values.max() / values.min()) >= min_log_ratio:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        multiples = (1.0,) if ratio > 300 else (1.0, 3.0) if ratio > 40 else (1.0, 2.0, 5.0)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=8))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _: format_tick(value)))
    elif values.size and (values % 1 == 0).all() and np.ptp(values) > 1:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def format_tick(value: float) -> str:
    """Return the label of the tick at `value`."""
    return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:g}".replace("e-0", "e-")
