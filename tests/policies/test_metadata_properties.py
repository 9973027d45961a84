import json
import math

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entropy_policies.metadata import MAX_STEPS, Calibration, Metadata
from entropy_policies.monitor import Limits, Monitor
from entropy_policies.policy import SHIPPED, Policy, load_policy
from entropy_sim.errors import InputError
from entropy_sim.task import Channel

SEEDED = settings(deadline=None, derandomize=True, database=None, max_examples=60)
MODEL = onnx.load(SHIPPED / "quadrotor-ppo.onnx")
TEXT = MODEL.metadata_props[0].value

FINITE = st.floats(allow_nan=False, allow_infinity=False)
NAMES = st.text(max_size=8)
LIMITS = st.builds(Limits, st.none() | FINITE, st.none() | FINITE, FINITE, st.integers(1, MAX_STEPS))
ODD = [None, True, 0, -1, 2**70, 10**400, 1e308, math.nan, math.inf, "", "1", "\ud800", [], {}, [[]], [None]]
REMOVED = object()


def loaded(text):
    MODEL.metadata_props[0].value = text
    return Policy("mine.onnx", MODEL.SerializeToString())


def places(value, keys=()):
    """Of a list, the first four entries stand for the rest."""
    entries = value.items() if isinstance(value, dict) else enumerate(value[:4]) if isinstance(value, list) else ()
    for key, entry in entries:
        yield (*keys, key)
        if "samples" not in keys or not key or len(keys) == 1:
            yield from places(entry, (*keys, key))


def with_value(keys, value):
    fields = holder = json.loads(TEXT)
    for key in keys[:-1]:
        holder = holder[key]
    if value is REMOVED:
        del holder[keys[-1]]
    else:
        holder[keys[-1]] = value
    return json.dumps(fields)


def use_or_refuse(text):
    try:
        policy = loaded(text)
    except InputError as error:
        assert str(error).startswith("mine.onnx: ") and "\n" not in str(error)
        return
    json.dumps(policy.describe())
    monitor = Monitor(policy.metadata.thresholds | policy.signal_limits(), 1, 0.01)
    assert not any(math.isnan(bound) for bounds in monitor.bounds().values() for bound in bounds)


@pytest.mark.slow
@SEEDED
@given(
    st.fixed_dictionaries(
        {
            "task": NAMES,
            "period_s": st.none() | st.floats(1e-6, 1e6),
            "actions": st.tuples(*[st.builds(Channel, NAMES, NAMES)] * 4),
            "constants": st.dictionaries(NAMES, FINITE, max_size=2),
            "training": st.dictionaries(NAMES, st.none() | NAMES | FINITE | st.integers(), max_size=2),
            "thresholds": st.dictionaries(NAMES, LIMITS, max_size=3),
            "calibration": st.builds(Calibration, rate_per_hour=FINITE, confidence=FINITE, hours=FINITE),
        }
    )
)
def test_metadata_comes_back_from_a_file_exactly(fields):
    metadata = Metadata.model_validate(json.loads(TEXT) | fields)
    assert loaded(metadata.model_dump_json()).metadata == metadata


@pytest.mark.slow
@settings(SEEDED, max_examples=250)
@given(st.sampled_from(list(places(json.loads(TEXT)))), st.sampled_from([*ODD, REMOVED]))
def test_any_changed_value_gives_a_policy_or_one_error(keys, value):
    use_or_refuse(with_value(keys, value))


@SEEDED
@given(st.integers(0, len(TEXT)), st.sampled_from([0, 1, 20, len(TEXT)]), st.text('[]{}",:-.e019 n', max_size=3))
def test_any_changed_text_gives_a_policy_or_one_error(start, length, damage):
    use_or_refuse(TEXT[:start] + damage + TEXT[start + length :])


@pytest.mark.parametrize("limits", [[None, math.nan, 0, 1], [None, 1, math.nan, 1], [None, 1, 0, 10**400]])
def test_a_threshold_that_could_never_trip_is_refused(altered_policy, limits):
    with pytest.raises(InputError, match=r"damaged metadata: thresholds\.tilt_rad"):
        load_policy(altered_policy(thresholds={"tilt_rad": limits}))


def test_endless_nesting_is_refused():
    with pytest.raises(InputError, match="damaged metadata"):
        loaded("[" * 100_000)
