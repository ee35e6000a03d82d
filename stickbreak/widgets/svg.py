"""The few SVG shapes from which the pictures are drawn."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from typing import Any
from xml.etree.ElementTree import Element

from stickbreak.plots.palette import INK

WIDTH = 760
MUTED = "#666666"
FAINT = "#DDDDDD"


def node(tag: str, children: Iterable[Element] = (), **attributes: Any) -> Element:
    """Return an element. Underscores in attribute names stand for hyphens."""
    element = Element(tag)
    for name, value in attributes.items():
        shown = f"{value:.4g}" if isinstance(value, float) else str(value)
        element.set(name.replace("_", "-"), shown)
    element.extend(list(children))
    return element


def group(children: Iterable[Element], x: float = 0, y: float = 0, scale: float = 1) -> Element:
    """Return shapes drawn about their own origin. In a live picture, a group glides as it moves."""
    return node("g", children, transform=f"translate({x:.1f} {y:.1f}) scale({scale:.3g})")


def short(label: object, length: int) -> str:
    """Return a user's label on one line, cut to at most ``length`` characters."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(label))
    return line if len(line) <= length else line[: length - 1] + "…"


def text(
    x: float, y: float, content: object, size: int = 13, anchor: str = "start", **style: Any
) -> Element:
    """Return a line of text, centred vertically on ``y``."""
    element = node("text", x=x, y=y + 0.35 * size, font_size=size, text_anchor=anchor, **style)
    element.text = str(content)
    return element


def note(x: float, y: float, content: object, anchor: str = "start") -> Element:
    """Return small grey text."""
    return text(x, y, content, 12, anchor, fill=MUTED)


def heading(x: float, y: float, content: object, anchor: str = "start") -> Element:
    """Return the bold title of a panel."""
    return text(x, y, content, 13, anchor, font_weight="bold")


def rect(x: float, y: float, width: float, height: float, fill: str, **style: Any) -> Element:
    """Return a rectangle."""
    return node("rect", x=x, y=y, width=width, height=height, fill=fill, **style)


def circle(x: float, y: float, radius: float, **style: Any) -> Element:
    """Return a circle."""
    return node("circle", cx=x, cy=y, r=radius, **style)


def line(x1: float, y1: float, x2: float, y2: float, stroke: str = FAINT, **style: Any) -> Element:
    """Return a straight line."""
    return node("path", d=f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", stroke=stroke, **style)


def share_bar(
    x: float, y: float, width: float, shares: Iterable[float], colours: Iterable[str]
) -> Element:
    """Return one bar divided into coloured shares, with the wider ones labelled."""
    pieces, labels, left = [], [], 0.0
    for share, fill in zip(shares, colours, strict=True):
        pieces.append(rect(left, 0, share * width, 22, fill, stroke="white", stroke_width=0.6))
        if share * width > 34:
            labels.append(note(left + share * width / 2, 32, f"{share:.2f}", "middle"))
        left += share * width
    return group([group(pieces), group(labels)], x, y)


def word_chip(word: str, topic: int | str, fill: str, width: float, chosen: bool) -> Element:
    """Return a word on its topic's colour, with the topic's number for those who cannot see it."""
    outline = {"stroke": INK, "stroke_width": 2} if chosen else {"stroke": fill}
    return group(
        [
            rect(0, -11, width, 22, fill, fill_opacity=0.3, rx=4, **outline),
            text(5, 0, word, font_family="monospace"),
            text(width - 4, 3, topic, 9, "end"),
        ]
    )


def chip_width(word: str) -> float:
    """Return the width that :func:`word_chip` needs for a word."""
    return 7.9 * len(word) + 18


def clickable(element: Element, label: str, action: str, argument: int) -> Element:
    """Make a shape call the picture's method ``action`` when clicked or pressed."""
    element.attrib |= {"data-action": action, "data-argument": str(argument), "aria-label": label}
    element.attrib |= {"role": "button", "tabindex": "0"}
    return element


def still(svg: str, description: str, css_class: str = "stickbreak-still") -> dict[str, str]:
    """Return a notebook output that shows a drawing, also when the notebook is not trusted."""
    source = "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
    image = (
        f'<img class="{css_class}" alt="{escape(description)}" '
        f'style="max-width:100%" src="{source}">'
    )
    return {"text/html": image, "image/svg+xml": svg, "text/plain": description}
