import pytest

from stemsmith.utils.tables import format_score


@pytest.mark.parametrize(
    ("score", "sign", "shown"),
    [(None, "", "-"), (-0.001, "", "0.00"), (-0.001, "+", "+0.00"), (-0.006, "+", "-0.01"), (3.456, "+", "+3.46")],
)
def test_a_score_has_two_places_and_no_negative_zero(score, sign, shown):
    assert format_score(score, sign) == shown
