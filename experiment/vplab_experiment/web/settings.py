"""Sessions in a browser: the table [online]."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field
from vplab_core import limits
from vplab_core.settings import Name, Settings, Text


def check_address(url: str) -> str:
    """Refuse anything but a web address."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(map(str.isspace, url)):
        raise ValueError(f"'{url}' is no web address; write all of it, from https:// on, with no spaces")
    return url


def _check_return(url: str) -> str:
    return url and check_address(url)


class PageWords(Settings):
    """The words of the page itself. Those of the session are in [instructions]."""

    language: str = Field("en", pattern=r"^[a-z]{2,3}(-[A-Z][a-z]{3})?(-[A-Z]{2})?$")
    """The code of their language, such as "de" or "pt-BR". Dates are written in it."""
    title: Text = "A study of vision"
    """The page's heading. It should not give the hypothesis away."""
    go_on: Text = "Continue"
    """On a button."""
    eligible: Text = "My vision is normal or corrected to normal, and I have no neurological or psychiatric disease."
    """A box that must be ticked, in open enrolment."""
    age: Text = "Your age in years"
    """Asked in open enrolment, if [enrolment] limits it."""
    agree: Text = "I have read the text above, and I agree to take part."
    """A box to tick, under the consent text."""
    keep_link: Text = (
        "This is your private link. You need it for each session, so bookmark this page or copy the link now. "
        "Please do not share it."
    )
    """After open enrolment."""
    prepare: Text = (
        "Find a quiet room with soft light, use the same screen each time, and sit at about arm’s length from it. "
        "Turn off any night light and automatic brightness, and close other programs. "
        "Have a bank card at hand, or any card of that size.\n\n"
        "The page will fill your screen. Esc pauses at any time, and your answers are saved as you go.\n\n"
        "How will you answer?"
    )
    """Before the screen is measured."""
    by_keyboard: Text = "With the keyboard"
    """On a button."""
    by_pointer: Text = "With a mouse or by touch"
    """On a button. The keys are then buttons on the screen."""
    space_bar: Text = "Space bar"
    """On such a button."""
    card: Text = "Hold your card against the screen. Move the slider until the picture is exactly as wide as the card."
    """Measures the screen."""
    distance: Text = (
        "Sit as you will for the whole session. Your blind spot tells us how far that is.\n\n"
        "Cover your right eye, and keep looking at the black square. A red dot will move to the left. "
        "The moment it disappears, press the space bar or tap the screen. This comes five times."
    )
    """Measures the distance."""
    use_tape: Text = "Use a tape measure instead"
    """On a button."""
    tape: Text = "Sit as you will for the whole session. How many centimetres is it from your eyes to the screen?"
    """For those who chose that."""
    measure_again: Text = "That did not give a clear result. Please try once more."
    """After an implausible distance."""
    gamma: Text = (
        "Squint until the fine lines blur. Move the slider until the disc is as bright as its surround, "
        "so that it all but vanishes."
    )
    """Measures the gamma."""
    sound: Text = "You will hear tones. Turn your sound on, and set a comfortable volume."
    """Where feedback is a tone."""
    play_tone: Text = "Play a tone"
    """On a button."""
    too_slow: Text = (
        "This screen shows {hz} pictures a second, which is too few for this study. "
        "Plug the computer in, turn off any power saving, and try again. Or use another computer."
    )
    """{hz} is filled in."""
    too_small: Text = "This screen is too small or too coarse for this study. Please use another, or turn it sideways."
    """If the stimuli fit from no distance."""
    move: Text = "The patterns cannot be shown from where you sit. Please sit about {cm} cm from the screen."
    """If they fit from another distance. {cm} is filled in."""
    screen_changed: Text = "Your screen or its zoom has changed, so it must be measured again."
    """That begins a new sitting."""
    paused: Text = "The session is paused. All your answers so far are saved."
    """After Esc, a change of tab or a lost connection."""
    many_aborts: Text = (
        "Several trials in a row did not count. Rest if you need to, and close other programs if the screen stutters."
        "\n\nPress the space bar to go on."
    )
    """After trial.aborts_before_pause of them."""
    reconnecting: Text = "The connection is lost. Please wait while the page tries again. Nothing is lost."
    """Until the server answers."""
    elsewhere: Text = "This session is now open in another tab or on another computer."
    """In the tab that was opened first."""
    come_back: Text = "Your next session is on {day}. Please open your link again then."
    """{day} is filled in."""
    next_now: Text = "Your next session can begin now."
    """After a session, in a rehearsal."""
    in_booth: Text = "Your next session is in the lab. The researchers will tell you when."
    """Before a stage that is not online."""
    complete: Text = "You have finished the study. Thank you for taking part!"
    """After the last session."""
    hand_in: Text = "Confirm that you took part"
    """On the link back to Prolific or SONA."""
    not_eligible: Text = "Thank you for your interest. Unfortunately you cannot take part in this study."
    """After failed screening."""
    full: Text = "This study takes no new volunteers. If you are one already, please open your private link."
    """With no open enrolment, or once it has reached its cap."""
    joined_before: Text = (
        "You have joined already. Please open your private link, or ask the researchers for a new one."
    )
    """To a Prolific or SONA ID that comes again from another browser."""
    no_id: Text = "Please open this study from the site on which you found it."
    """If the address lacks `id_parameter`."""
    dead_link: Text = "This link does not work. Check that you have all of it, or ask the researchers for a new one."
    """For a wrong or replaced link, and for someone who has left."""
    fault: Text = "The session cannot go on just now. Your answers so far are saved. Please tell the researchers."
    """The reason is printed in the server's terminal."""


class OnlineSettings(Settings):
    """Sessions in a browser, through `vplab serve`."""

    stages: tuple[Name, ...] | None = Field(None, min_length=1)
    """Those that are taken online. Unset, all of them."""
    consent: str = Field("", max_length=100_000)
    """Each volunteer agrees to this text before they sit, and again if it changes. Else the lab records consent."""
    open_enrolment: int = Field(0, ge=0, le=limits.PEOPLE)
    """So many may enrol themselves at the server's address. The place of one who is excluded or withdraws is free."""
    id_parameter: str | None = Field(None, pattern=r"^[A-Za-z0-9_]{1,40}$")
    """The part of the address that has a volunteer's ID, such as "PROLIFIC_PID". Each ID can enrol once."""
    return_urls: tuple[Annotated[str, Field(max_length=2000), AfterValidator(_check_return)], ...] = ()
    """Where to confirm each online visit, in order. "" is none for that visit, and {id} becomes that ID."""
    min_refresh_hz: float = Field(50, ge=20, le=1000)
    """A slower screen is turned away. Each scene must have a frame at this rate."""
    words: PageWords = PageWords()
    """The words of the page itself. Those of the session are in [instructions]."""

    def has(self, stage: str) -> bool:
        """Tell whether a stage is taken online."""
        return self.stages is None or stage in self.stages
