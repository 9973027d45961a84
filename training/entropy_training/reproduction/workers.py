"""Running trials, here or in several processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from multiprocessing.connection import Connection

from tqdm import tqdm

from entropy_sim.errors import CheckFailed
from entropy_training.reproduction.trials import Trial


def run_trials(trials: Sequence[Trial], budgets: int, jobs: int) -> None:
    with tqdm(total=len(trials), unit="run") as bar:
        if jobs == 1:
            for trial in trials:
                bar.set_postfix_str(f"{trial.cell}, seed {trial.seed}")
                trial.run(budgets)
                bar.update()
            return
        context = multiprocessing.get_context("spawn")
        watched, held = context.Pipe(duplex=False)
        with watched, ProcessPoolExecutor(jobs, context, _end_with_parent, (watched,)) as pool, held:
            try:
                for future in as_completed([pool.submit(trial.run, budgets) for trial in trials]):
                    future.result()
                    bar.update()
            except BrokenExecutor:
                raise CheckFailed("a worker process died; run the same command to continue") from None
            pool.shutdown()


def _end_with_parent(watched: Connection) -> None:
    """The pipe closes however the parent leaves, a kill included. Every file is written atomically."""

    def wait() -> None:
        watched.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # whatever a task prints is not the result
    threading.Thread(target=wait, daemon=True).start()
