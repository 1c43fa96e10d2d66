"""Print live estimates as CSV, in the same format for `racer estimate` and for a headless game."""

import sys

from models.live.estimator import LiveEstimate
from models.live.model import TrainedModel
from models.live.offline_estimates import ESTIMATE_COLUMNS, make_estimate_row
from racer.game.estimate_text import BARE_OUTPUT_NOTE, NO_ESTIMATE_REASONS, get_model_warnings
from telemetry.laps.lap import LapInfo
from telemetry.status_output import print_status
from telemetry.tabular.writer import make_row_writer


class EstimateCsvWriter:
    def __init__(self, model: TrainedModel) -> None:
        self._model = model
        self._pending_explanations = dict(NO_ESTIMATE_REASONS) | {"bare": BARE_OUTPUT_NOTE}
        print_status(" ".join(f"{warning.rstrip('.')}." for warning in get_model_warnings(model)))
        self._write_row = make_row_writer(sys.stdout, ESTIMATE_COLUMNS)

    def write_estimate(self, info: LapInfo, estimate: LiveEstimate) -> None:
        if reason := self._pending_explanations.pop(estimate.status, None):
            print_status(
                f"{reason}."
                if estimate.status == "bare"
                else f"No estimate at {estimate.time_s:g} s. {reason}."
            )
        self._write_row(make_estimate_row(self._model, info, estimate))
        sys.stdout.flush()
