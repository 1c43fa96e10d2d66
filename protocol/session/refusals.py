"""The refusals that the safety rules return."""

from enum import StrEnum


class Rule(StrEnum):
    """Each value is a message template."""

    VISIT_ENDED = "their part in the study has ended"
    FORBIDDEN_SETTING = (
        "the protocol's {} is not permitted. racer check says why, and an amendment corrects it"
    )
    RECORD_UNCONFIRMED = "their record of drinks has not been confirmed on the console"
    UNMATCHED_DRINK = "their record has a drink that belongs to no finished step, such as an imported one"
    NO_CONSENT = "they have not consented"
    STEP_NOT_PASSED = "{!r} has not been passed"
    ELIGIBILITY_EXPIRED = (
        "their eligibility was checked on another day. End this visit early, and then repeat it"
    )
    NOT_WEIGHED = "they have not been weighed"
    UNDER_AGE = "they are younger than the protocol's min_age of {}"
    IN_WASHOUT = "they are in washout until {:%a %d %b %Y}"
    STOP_LEVEL = "a reading has reached the protocol's stop level"
    NO_DOSE_SHEET = "the dispenser has not opened their dose sheet"
    DOSE_SHEET_OUTDATED = (
        "their figures or the protocol have changed, so the drink must be mixed again from a new sheet"
    )
    NO_TEST = "they have had no breath test"
    NO_TEST_SINCE_DRINK = "there has been no breath test since their last drink"
    NO_TEST_SINCE_RESTART = "there has been no breath test since the console was restarted"
    NO_TEST_SINCE_STOP = "there has been no breath test since they were stopped"
    NOT_ZERO = "their last breath test was not zero"
    ZERO_EXPIRED = "their zero reading is too old"
    TEST_EXPIRED = "their last breath test is too old"
    LAST_TEST_UNUSABLE = "their last breath test is unfinished or imported, so they need a new one"
    METER_READS_LOW = "the breathalyser reads too low for the drink that they had"
    IN_HOLD = "the protocol keeps everyone for longer than this"
    NO_PAIR_UNDER_LEVEL = "it takes two breath tests at or below {:.2g} g/l, at least {:g} min apart"
    NO_PAIR_UNDER_LOWERED_LEVEL = f"{NO_PAIR_UNDER_LEVEL}, since their readings were low for the dose"
    MAY_BE_RISING = "their level may still be rising"
    NOT_ELIMINATED = "their drink cannot have worn off yet"
    NOT_RELEASED = (
        "they have not been released, and release and emergency unblinding need their record. "
        "Stop their visit on the console, and release them first"
    )
    LEFT_RECENTLY = (
        "they left without being released, so their record is kept for emergency unblinding until "
        "24 hours after their drink"
    )


class Refusal:
    def __init__(self, rule: Rule, *values: object) -> None:
        self.rule, self._message = rule, rule.format(*values)

    def __str__(self) -> str:
        return self._message
