"""What participants are paid: an hourly rate, bonuses for improving, and any adjustments."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field
from vplab_core.settings import Settings

from vplab_participants.journals.entries import REAL
from vplab_participants.journals.log import Paid, PayAdjusted
from vplab_participants.journals.records import Person

_ROUNDING = 1e-12  # so that a gain of exactly `bonus_gain` earns the bonus


class Earnings(NamedTuple):
    """What a person has earned, has been paid and is still owed."""

    hours: float
    bonus: float
    adjusted: float
    pay: float
    """The total that was earned: the pay for the hours, plus the bonus and the adjustments."""
    paid: float
    owed: float


class PaySettings(Settings):
    """What participants are paid. The time of every sitting counts."""

    currency: str = Field("EUR", max_length=10)
    """The name of the currency, which is shown beside amounts."""
    hourly: float = Field(8.0, ge=0)
    """The pay for one hour of testing."""
    bonus: float = Field(2.0, ge=0)
    """The bonus for each training session whose accuracy improves on the one before by at least `bonus_gain`. Tasks
    with an adaptive procedure earn none."""
    bonus_gain: float = Field(0.1, ge=0)
    """The relative gain in accuracy that earns the bonus. With 0.1, a rise from 70% to 77% correct earns it."""

    def bonuses(self, accuracies: Sequence[float]) -> float:
        """Return the bonuses earned by training sessions with these accuracies."""
        n_earned = 0
        for earlier, later in itertools.pairwise(accuracies):
            if later >= earlier * (1 + self.bonus_gain) - _ROUNDING:
                n_earned += 1
        return self.bonus * n_earned

    def earnings(self, person: Person, accuracies: Sequence[float]) -> Earnings | None:
        """Return the pay for real sessions and adjustments, if any. Time in an excluded session is still paid."""
        hours = sum(session.seconds for session in person.readable_sessions if session.header.source in REAL) / 3600
        if not hours and not person.events(PayAdjusted):
            return None
        bonus = self.bonuses(accuracies) if person.source in REAL else 0.0
        adjusted = round(math.fsum(entry.amount for entry in person.events(PayAdjusted)), 2)
        paid = round(math.fsum(entry.amount for entry in person.events(Paid)), 2)
        pay = round(hours * self.hourly + bonus + adjusted, 2)
        return Earnings(hours=hours, bonus=bonus, adjusted=adjusted, pay=pay, paid=paid, owed=round(pay - paid, 2))
