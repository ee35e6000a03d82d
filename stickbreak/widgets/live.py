"""The anywidget that shows a picture's drawing and passes clicks back to it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets

from stickbreak.errors import InputError
from stickbreak.widgets.controls import Button, Slider

if TYPE_CHECKING:
    from stickbreak.widgets.picture import Picture


class LiveView(anywidget.AnyWidget):
    """A picture in the page. Every request from the page is answered by one new frame."""

    _esm = Path(__file__).with_name("live.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("live.css").read_text(encoding="utf-8")

    controls = traitlets.Dict().tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)
    still_class = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, picture: Picture, sliders: dict[str, Slider], buttons: tuple[Button, ...]
    ) -> None:
        controls = {
            "sliders": {name: slider._asdict() for name, slider in sliders.items()},
            "buttons": [button._asdict() for button in buttons],
        }
        super().__init__(controls=controls)
        self._picture = picture
        self.still_class = f"stickbreak-still-{self.model_id}"
        self.redraw()
        self.on_msg(self._answer)

    def redraw(self, problem: str = "") -> None:
        """Send the picture's present state, and the reason if a request was refused."""
        self.frame = {
            "number": self.frame.get("number", 0) + 1,
            "svg": self._picture.to_svg(),
            "caption": self._picture.caption,
            "settings": dict(self._picture.settings),
            "problem": problem,
        }

    def _answer(self, _widget: object, request: dict[str, Any], _buffers: object) -> None:
        method = getattr(self._picture, request["action"], None)
        if method is None or not hasattr(method, "is_action"):
            self.redraw(f"This picture cannot {request['action']}.")
            return
        try:
            method(*request.get("arguments", ()), **request.get("settings", {}))
        except InputError as error:
            self.redraw(str(error))

    def __repr__(self) -> str:
        return "A still picture. Run this cell to make it live."
