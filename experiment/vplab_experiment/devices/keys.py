"""Which key went down, whatever the keyboard's layout, and whether the window has the focus.

pyglet names a key by what it types. So F never arrives under a Russian layout, French digits need Shift, the number pad
depends on NumLock, and on Windows both Shift keys are the left one. Here a key is named by its position on a US
keyboard, unless it types a Latin letter, for that letter is then printed on it. pyglet does not report the position, so
that is taken from the system's own event.
"""

import sys
from collections.abc import Callable, Collection
from string import ascii_lowercase
from typing import Any

_TYPED_SIGNS = ("comma", "period", "slash", "semicolon", "minus")
_SAME_KEYS = {"enter": "return"}
_TRACKERS_KEYS = {"space", "return", "num_enter", "escape", *ascii_lowercase}


def _numbered(rows: dict[int, str]) -> dict[int, str]:
    """Return key names by their code. Each row gives its first code, and its names count up from that."""
    return {code: name for first, names in rows.items() for code, name in enumerate(names.split(), first)}


_PC_POSITIONS = _numbered(
    {
        0x02: "1 2 3 4 5 6 7 8 9 0 minus",
        0x10: "q w e r t y u i o p",
        0x1E: "a s d f g h j k l semicolon",
        0x2A: "lshift",
        0x2C: "z x c v b n m comma period slash rshift",
        0x47: "num_7 num_8 num_9",
        0x4B: "num_4 num_5 num_6",
        0x4F: "num_1 num_2 num_3 num_0",
    }
)
"""Keys by their scan code, on Windows and Linux. Keys whose names are the same in every layout are left out."""
_MAC_POSITIONS = _numbered(
    {
        0x00: "a s d f h g z x c v",
        0x0B: "b q w e r y t 1 2 3 4 6 5",
        0x19: "9 7 minus 8 0",
        0x1F: "o u",
        0x22: "i p",
        0x25: "l j",
        0x28: "k semicolon",
        0x2B: "comma slash n m period",
    }
)
"""Keys by their virtual key code, on macOS."""
_X11_KEY_EVENTS = (2, 3)  # KeyPress and KeyRelease
_X11_FIRST_CODE = 8
_WINDOWS_KEY_MESSAGES = (0x100, 0x101, 0x104, 0x105)  # WM_KEYDOWN, WM_KEYUP, and each with Alt
_WINDOWS_EXTENDED = 1 << 24  # sets the arrows apart from the number pad, whose scan codes they share


def _x11_position(event: Any) -> str | None:
    return _PC_POSITIONS.get(event.xkey.keycode - _X11_FIRST_CODE)


def _windows_position(_message: int, _virtual_key: int, details: int) -> str | None:
    return None if details & _WINDOWS_EXTENDED else _PC_POSITIONS.get(details >> 16 & 0xFF)


def _mac_position() -> str | None:
    from pyglet.libs.darwin import cocoapy

    return _MAC_POSITIONS.get(cocoapy.ObjCClass("NSApplication").sharedApplication().currentEvent().keyCode())


def name_of(typed: str, position: str | None, in_use: Collection[str]) -> str:
    """Name a key by the letter that it types, or by the sign if the design uses that, and else by its position."""
    is_letter = len(typed) == 1 and typed in ascii_lowercase
    if position is None or is_letter or (typed in _TYPED_SIGNS and typed in in_use):
        return _SAME_KEYS.get(typed, typed)
    return position


class WindowKeys:
    """The key presses and the focus of a pyglet window. `let_events_in` makes it dispatch its waiting events."""

    def __init__(self, handle: Any, *, let_events_in: Callable[[], object], system: str = sys.platform) -> None:
        self._handle = handle
        self._let_events_in = let_events_in
        self._system = system
        self._position: str | None = None
        self._pressed: list[str] = []
        self.in_use: Collection[str] = ()
        """The keys that the design names."""
        self.held: str | None = None
        """The latest key that a tracker's set-up would act on, while it is down. Only the latest is kept, so that a
        missed release is forgotten at the next press."""
        self.focused = True
        if system == "win32":
            self._note_positions(_WINDOWS_KEY_MESSAGES, _windows_position)
        elif system != "darwin":
            self._note_positions(_X11_KEY_EVENTS, _x11_position)
        handle.push_handlers(
            on_key_press=self._on_press,
            on_key_release=self._on_release,
            on_activate=self._on_activate,
            on_deactivate=self._on_deactivate,
        )

    def _note_positions(self, kinds: Collection[int], position_of: Callable[..., str | None]) -> None:
        """Wrap pyglet's handlers of the system's key events, so that each event's position is noted first."""

        def noting(handler: Callable[..., object]) -> Callable[..., object]:
            def note(*event: Any) -> object:
                self._position = position_of(*event)
                return handler(*event)

            return note

        for handlers in (self._handle._event_handlers, self._handle._view_event_handlers):  # noqa: SLF001
            for kind in handlers.keys() & set(kinds):
                handlers[kind] = noting(handlers[kind])

    def _name(self, symbol: int | None) -> str:
        """Name the key of the present event."""
        from pyglet.window.key import symbol_string

        typed = "" if symbol is None else symbol_string(symbol).lower().lstrip("_")
        return name_of(typed, _mac_position() if self._system == "darwin" else self._position, self.in_use)

    def _on_press(self, symbol: int | None, _modifiers: int) -> None:
        name = self._name(symbol)
        self._pressed.append(name)
        self.focused = True
        if name in _TRACKERS_KEYS:
            self.held = name

    def _on_release(self, symbol: int | None, _modifiers: int) -> None:
        if self._name(symbol) == self.held:
            self.held = None

    def _on_activate(self) -> None:
        self.focused = True

    def _on_deactivate(self) -> None:
        """Note the loss of the focus, and forget any held key, whose release will go to another window."""
        self.focused = False
        self.held = None
        if self._system == "linux":
            self._handle.pressed_keys = set()  # or pyglet would take that key's next press for a repeat

    def read(self) -> list[str]:
        """Return the keys that went down since the last call, in order."""
        self._let_events_in()
        pressed, self._pressed = self._pressed, []
        return pressed
