"""Files as users bring them are not only read, but driven and flown."""

from pathlib import Path

import pytest

from entropy_training.evaluate import evaluate

SAMPLES = Path(__file__).parents[1] / "sim/tracks"


@pytest.mark.parametrize(
    ("task", "file", "speed"),
    [
        ("vehicle", "race_xyv.csv", 2.9),
        ("vehicle", "centre_4col.csv", 4.6),
        ("vehicle", "hairpin_0.8.csv", 2.0),
        ("quadrotor", "ground_start.csv", 0.48),
    ],
)
def test_the_default_policy_follows_it_without_an_alarm(task, file, speed):
    result = evaluate(task, reference=SAMPLES / file, world="batched", episodes=2)
    assert result["rmse_m"] < 0.03 and result["failure_rate"] == result["alarm_rate"] == 0
    assert result["speed_mps"] == pytest.approx(speed, rel=0.1)
