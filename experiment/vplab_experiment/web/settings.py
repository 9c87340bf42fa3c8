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
    """The texts of the web page around a session. The texts within a session are in [instructions]."""

    language: str = Field("en", pattern=r"^[a-z]{2,3}(-[A-Z][a-z]{3})?(-[A-Z]{2})?$")
    """The code of these texts' language, such as "de" or "pt-BR". Dates are written in that language."""
    title: Text = "A study of vision"
    """The page's heading. It should not give the hypothesis away."""
    go_on: Text = "Continue"
    """The button that leads to the next page."""
    eligible: Text = "My vision is normal or corrected to normal, and I have no neurological or psychiatric disease."
    """The label of a box that a visitor must tick to enrol themselves."""
    age: Text = "Your age in years"
    """Asks for the age of a visitor who enrols themselves, if [enrolment] limits the age."""
    agree: Text = "I have read the text above, and I agree to take part."
    """The label of the box under the consent text, which must be ticked."""
    keep_link: Text = (
        "This is your private link. You need it for each session, so bookmark this page or copy the link now. "
        "Please do not share it."
    )
    """Shown with the private link of a visitor who has just enrolled themselves."""
    prepare: Text = (
        "Find a quiet room with soft light, use the same screen each time, and sit at about arm’s length from it. "
        "Turn off any night light and automatic brightness, and close other programs. "
        "Have a bank card at hand, or any card of that size.\n\n"
        "The page will fill your screen. Esc pauses at any time, and your answers are saved as you go.\n\n"
        "How will you answer?"
    )
    """Shown before the screen is measured."""
    by_keyboard: Text = "With the keyboard"
    """The button for answering with the keyboard."""
    by_pointer: Text = "With a mouse or by touch"
    """The button for answering without a keyboard. The keys then appear as buttons on the screen."""
    space_bar: Text = "Space bar"
    """The label of the button that stands for the space bar on the screen."""
    card: Text = "Hold your card against the screen. Move the slider until the picture is exactly as wide as the card."
    """Explains how to measure the screen's size with a bank card."""
    distance: Text = (
        "Sit as you will for the whole session. Your blind spot tells us how far that is.\n\n"
        "Cover your right eye, and keep looking at the black square. A red dot will move to the left. "
        "The moment it disappears, press the space bar or tap the screen. This comes five times."
    )
    """Explains how to measure the viewing distance from the blind spot."""
    use_tape: Text = "Use a tape measure instead"
    """The button for measuring that distance with a tape instead."""
    tape: Text = "Sit as you will for the whole session. How many centimetres is it from your eyes to the screen?"
    """Asks for the viewing distance, of a volunteer who chose the tape."""
    measure_again: Text = "That did not give a clear result. Please try once more."
    """Shown when the blind spot gave an inconsistent or implausible distance."""
    gamma: Text = (
        "Squint until the fine lines blur. Move the slider until the disc is as bright as its surround, "
        "so that it all but vanishes."
    )
    """Explains how to measure the screen's gamma, which is how its luminance grows with the pixel value."""
    sound: Text = "You will hear tones. Turn your sound on, and set a comfortable volume."
    """Shown before a session in which the feedback is a tone."""
    play_tone: Text = "Play a tone"
    """The button that plays a tone for setting the volume."""
    too_slow: Text = (
        "This screen shows {hz} pictures a second, which is too few for this study. "
        "Plug the computer in, turn off any power saving, and try again. Or use another computer."
    )
    """Shown if the screen is slower than `min_refresh_hz`. {hz} becomes its refresh rate."""
    too_small: Text = "This screen is too small or too coarse for this study. Please use another, or turn it sideways."
    """Shown if the screen cannot show the stimuli at any viewing distance."""
    move: Text = "The patterns cannot be shown from where you sit. Please sit about {cm} cm from the screen."
    """Shown if the screen could show the stimuli at another viewing distance. {cm} becomes that distance."""
    screen_changed: Text = "Your screen or its zoom has changed, so it must be measured again."
    """Shown when the window's size, the zoom or the refresh rate has changed. A new sitting then begins."""
    paused: Text = "The session is paused. All your answers so far are saved."
    """Shown after Esc, a change of tab or a lost connection."""
    many_aborts: Text = (
        "Several trials in a row did not count. Rest if you need to, and close other programs if the screen stutters."
        "\n\nPress the space bar to go on."
    )
    """Shown after as many aborted attempts in a row as trial.aborts_before_pause says."""
    reconnecting: Text = "The connection is lost. Please wait while the page tries again. Nothing is lost."
    """Shown while the page waits for a server that does not answer."""
    elsewhere: Text = "This session is now open in another tab or on another computer."
    """Shown in the older tab, when the session has been opened in another."""
    come_back: Text = "Your next session is on {day}. Please open your link again then."
    """Shown when the next session is not due yet. {day} becomes its date."""
    next_now: Text = "Your next session can begin now."
    """Shown between two sessions of a rehearsal, which does not wait for the next day."""
    in_booth: Text = "Your next session is in the lab. The researchers will tell you when."
    """Shown when the person's next session is in the booth."""
    complete: Text = "You have finished the study. Thank you for taking part!"
    """Shown after the person's last session."""
    hand_in: Text = "Confirm that you took part"
    """The label of the link that leads back to Prolific or SONA."""
    not_eligible: Text = "Thank you for your interest. Unfortunately you cannot take part in this study."
    """Shown to a visitor who fails the screening."""
    full: Text = "This study takes no new volunteers. If you are one already, please open your private link."
    """Shown to a visitor without a link, if there is no open enrolment or all its places are taken."""
    joined_before: Text = (
        "You have joined already. Please open your private link, or ask the researchers for a new one."
    )
    """Shown when a Prolific or SONA ID that has already enrolled comes again from another browser."""
    no_id: Text = "Please open this study from the site on which you found it."
    """Shown if the visitor's address lacks the ID that `id_parameter` names."""
    dead_link: Text = "This link does not work. Check that you have all of it, or ask the researchers for a new one."
    """Shown for a link that is wrong or has been replaced, and to someone who has left the study."""
    fault: Text = "The session cannot go on just now. Your answers so far are saved. Please tell the researchers."
    """Shown when the server cannot go on with a session. The reason is printed in the server's terminal."""


class OnlineSettings(Settings):
    """Sessions in a browser, through `vplab serve`."""

    stages: tuple[Name, ...] | None = Field(None, min_length=1)
    """The names of the stages that are taken online. The others are taken in the booth. If unset, all are online."""
    consent: str = Field("", max_length=100_000)
    """The consent text. Each volunteer agrees to it before their first session, and again if it changes. If it is
    empty, you must record each person's consent yourself."""
    open_enrolment: int = Field(0, ge=0, le=limits.PEOPLE)
    """How many people may enrol themselves by opening the server's address. Someone who withdraws or is excluded frees
    their place. With 0, only people whom you invite can take part."""
    id_parameter: str | None = Field(None, pattern=r"^[A-Za-z0-9_]{1,40}$")
    """The name of the parameter in the page's address that holds a volunteer's ID at a recruiting site, such as
    "PROLIFIC_PID". Each ID can enrol only once."""
    return_urls: tuple[Annotated[str, Field(max_length=2000), AfterValidator(_check_return)], ...] = ()
    """The addresses at which a volunteer confirms each online visit to the recruiting site, in the order of the visits.
    Write "" for a visit that needs none. {id} becomes the volunteer's ID at that site."""
    min_refresh_hz: float = Field(50, ge=20, le=1000)
    """The lowest refresh rate that a volunteer's screen may have. Each scene must last at least one frame at this
    rate."""
    words: PageWords = PageWords()
    """The texts of the web page around a session. The texts within a session are in [instructions]."""

    def has(self, stage: str) -> bool:
        """Tell whether a stage is taken online."""
        return self.stages is None or stage in self.stages
