import pytest
from statsmodels.stats.multitest import multipletests

from models.effects.inference import adjust_p_values


@pytest.mark.parametrize("p_values", [[0.03], [0.04, 0.001, 0.03, 0.03, 0.6, 0.7], [0.0, 1.0]])
def test_holm_adjustment_matches_statsmodels(p_values):
    assert adjust_p_values(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
