"""Release policies and noise, through their keywords."""

from decimal import Decimal

import pytest
import veilset

OURS, THEIRS = list(range(40)), list(range(30, 60))


def run_pair(operation, **their_options):
    return veilset.run_locally(operation, OURS, THEIRS, kind="text", their_options=their_options)[0]


@pytest.mark.parametrize(
    ("name", "passing", "failing"),
    [
        ("min_overlap", 10, 11),
        ("max_new", 20, "66%"),
        ("min_peer_items", 40, 41),
        ("max_peer_items", 40, 39),
    ],
)
def test_a_policy_withholds_the_result_just_past_its_boundary(name, passing, failing):
    assert run_pair(veilset.union, **{name: passing}).items == sorted(range(60), key=str)
    with pytest.raises(veilset.PolicyError, match=name) as raised:
        run_pair(veilset.union, **{name: failing})
    assert raised.value.result is None
    assert not raised.value.report["released"]


def test_a_sum_needs_ten_shared_items_by_default():
    options = {"values": [1] * len(THEIRS)}
    assert run_pair(veilset.sum, **options).sum == 10
    with pytest.raises(veilset.PolicyError, match="min_overlap=10"):
        veilset.run_locally(veilset.sum, OURS[:-1], THEIRS, kind="text", their_options=options)


def test_a_noisy_sum_clamps_its_values():
    total = run_pair(veilset.sum, values=[1000] * len(THEIRS), epsilon=Decimal(100), max_value=5)
    assert abs(total.sum - 50) < 5
    assert any("noise" in warning for warning in total.warnings)
    with pytest.raises(veilset.InputError, match="epsilon"):
        run_pair(veilset.count, epsilon=0)
