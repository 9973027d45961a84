"""Work that is spread over the cores gives what a plain loop gives."""

import os
import time

import numpy as np
import psutil
import pytest

from entropy_policies.policy import load_policy
from entropy_training.calibration import thresholds
from entropy_training.calibration.calibrate import calibrate
from entropy_training.evaluate import evaluate
from entropy_training.forks import in_background, in_parallel


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(count)))


def waiting_for_a_fork(folder, function):
    """The first item lasts until a fork has taken another."""

    def call(item):
        (folder / str(item)).touch()
        while not item and len(list(folder.iterdir())) < 2:
            time.sleep(0.01)
        return function(item)

    return call


def test_results_keep_their_order_and_come_from_several_processes(cores, tmp_path):
    cores(3)
    done = in_parallel(waiting_for_a_fork(tmp_path, lambda item: (item**2, os.getpid())), range(20))
    squares, processes = zip(*done, strict=True)
    assert squares == tuple(item**2 for item in range(20))
    assert processes[0] == os.getpid() and len(set(processes)) > 1
    assert in_parallel(abs, []) == []


def test_an_error_in_a_fork_is_raised_here_and_no_process_is_left(cores, tmp_path):
    cores(2)
    before = psutil.Process().children()
    with pytest.raises(ZeroDivisionError):
        in_parallel(waiting_for_a_fork(tmp_path, lambda item: 1 / (item - 1)), range(2))
    assert psutil.Process().children() == before


def test_the_work_of_a_fork_that_dies_is_done_again(cores, tmp_path):
    cores(2)
    parent = os.getpid()
    work = waiting_for_a_fork(tmp_path, lambda item: item if os.getpid() == parent else os._exit(1))
    assert in_parallel(work, range(4)) == [0, 1, 2, 3]


def test_work_in_the_background_goes_on_while_this_process_does_other_work(cores, tmp_path):
    cores(2)
    with in_background(lambda item: (tmp_path / str(item)).touch() or os.getpid(), range(3)) as finish:
        while len(list(tmp_path.iterdir())) < 3:
            time.sleep(0.01)
        assert in_parallel(abs, [-1, -2]) == [1, 2]
        assert len(processes := finish()) == 3 and os.getpid() not in processes


def test_work_in_the_background_ends_with_an_error_here(cores):
    cores(2)
    before = psutil.Process().children()
    with pytest.raises(KeyError), in_background(time.sleep, [600]):
        raise KeyError
    assert psutil.Process().children() == before


@pytest.mark.slow
def test_calibration_gives_the_same_on_three_cores_as_on_one_with_no_shortcut(cores, tmp_path, monkeypatch):
    monkeypatch.setattr(thresholds, "_BATCH", 16)

    def calibrated(count):
        cores(count)
        options = {"rate": 30, "effort": 0.01, "best_effort": True, "fault": "latency=0.02"}
        return load_policy(calibrate("quadrotor-rates", out=tmp_path / f"{count}.onnx", **options).policy).metadata

    quick = calibrated(3)
    monkeypatch.setattr(thresholds, "_AHEAD", 0)
    monkeypatch.setattr(thresholds, "with_bare_graph", lambda policy: policy)
    assert quick == calibrated(1)


def test_eval_gives_the_same_on_one_core_and_on_two(cores):
    results = []
    for count in (1, 2):
        cores(count)
        results.append(evaluate("quadrotor", episodes=10, trajectories="positions"))
    assert results[0] == results[1]
    assert np.array_equal(*(result.classical.trajectories["positions"] for result in results))
