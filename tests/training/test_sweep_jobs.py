import gc
import weakref
from pathlib import Path

from entropy_training.sweeps.executor import Job


class Learner:
    def __init__(self):
        self.itself = self


def test_a_finished_job_leaves_no_learner_in_memory(tmp_path):
    made = []
    gc.collect(0)  # so that the next collection does not happen to be due
    assert Job(Path("run"), lambda _: made.append(weakref.ref(Learner()))).attempt(tmp_path) is None
    assert made[0]() is None
