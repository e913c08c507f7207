"""Just enough SVG for the tutorial. The same input gives the same bytes, so a test can compare."""

from collections.abc import Iterable
from html import escape

WIDTH = 760
INK, GREY, BLUE, ORANGE, GREEN = "#1f2933", "#cbd2d9", "#9fc5e8", "#f9c083", "#b3dcae"


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    """Centred on the height `y`."""
    weight = ' font-weight="bold"' if bold else ""
    return (
        f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'
    )


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.0f}"'
    return f'<rect x="{x:.1f}" y="{y:.0f}" {size} rx="2" fill="{colour}"/>'


def marker(x: float, top: float, bottom: float) -> str:
    return f'<path d="M{x:.1f} {top:.0f}V{bottom:.0f}" stroke="{INK}" stroke-dasharray="4 3"/>'


def picture(height: float, parts: Iterable[str]) -> str:
    size = f'width="{WIDTH}" height="{height:.0f}" viewBox="0 0 {WIDTH} {height:.0f}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([head, box(0, 0, WIDTH, height, "#fff"), *parts, "</svg>\n"])
