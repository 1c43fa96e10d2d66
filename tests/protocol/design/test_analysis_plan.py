import pytest

from models.effects.settings import ModelSettings
from racer.analysis.analysis_plan import make_analysis_plan
from tracks.errors import DefinitionError


def test_protocol_fixes_each_model_setting(edit_protocol):
    table = 'reference = "Placebo"\nby = "Block"\ncovariates = ["Sex"]\nscale = "Log"\nbaseline = false'
    version = edit_protocol(("[analysis]", f"[analysis]\n{table}"), name="crossover")
    expected = ModelSettings("Placebo", "block", covariates=("sex",), scale="log", baseline=False)
    assert make_analysis_plan(version).settings == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [("margin = 2.4", "write 0.024"), ('reference = "plcebo"', "Use placebo"), ('by = "blok"', "mean block")],
)
def test_protocol_with_a_mistyped_analysis_is_refused(edit_protocol, line, message):
    with pytest.raises(DefinitionError, match=message):
        edit_protocol(("[analysis]", f"[analysis]\n{line}"), name="crossover")
