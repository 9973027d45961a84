import importlib
import json
import random
import runpy
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from entropy_policies.policy import load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_training import runs
from entropy_training.demonstrations.datasets import write_npz
from entropy_training.demonstrations.scripted import script
from entropy_training.learners import settings as settings_module
from entropy_training.sweeps import run as run_module
from entropy_training.sweeps.executor import ATTEMPTS, Job, execute, open_workers
from entropy_training.sweeps.grid import read_runs
from entropy_training.sweeps.sweep import sweep
from entropy_training.train import train

ROOT = Path(__file__).parents[2]
TINY = "tasks: toy\nseeds: [0, 1]\nsettings: {steps: 256, rollout: 16, num_envs: 8, minibatch: 64, actor: [8, 8]}\n"


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "grid.yaml"
        path.write_bytes(text.encode(encoding))
        return path

    return write


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in out.rglob(runs.POLICY)}


def index_of(out):
    return json.loads((out / "sweep.json").read_text())["runs"]


def test_a_setting_multiplies_only_the_learners_that_have_it():
    planned = read_runs(ROOT / "examples/sweep.yaml")
    assert len(planned) == len({run.folder for run in planned}) == 2 * 3 * (2 + 4)
    assert [run.seed for run in planned] == sorted(run.seed for run in planned)
    assert all(("alpha" in run.settings) == (run.algo == "sac") for run in planned)


def test_a_task_gets_the_learner_that_train_would_choose_unless_an_earlier_release_began_the_sweep(write, tmp_path):
    file = write("tasks: [vehicle, toy]\nsettings: {clip: 0.1}")
    assert [(run.algo, run.settings) for run in read_runs(file)] == [("bptt", {}), ("ppo", {"clip": 0.1})]
    assert [run.algo for run in read_runs(file, stored=True)] == ["ppo", "ppo"]
    np.savez(tmp_path / "good.npz", state=np.eye(3), action=[[1], [0], [-1]], episode_ends=[3])
    assert [run.algo for run in read_runs(write("tasks: Pendulum-v1\ndemos: good.npz"))] == ["efp"]


def test_folders_depend_on_what_is_run_and_not_on_how_it_is_written(write):
    folders = {run.folder for run in read_runs(write("tasks:\xa0toy\nsettings: {steps: 1000, actor: [8, 4]}"))}
    assert [folder.parts[2][:-9] for folder in folders] == ["actor=8x4,steps=1000"]
    entries = ["vary:\n  steps: [1e3]", "settings:\n  actor: 8,4\n  clip: 0.2", "tasks: [entropy/toy-v0]", "# é"]
    for seed, encoding in enumerate(["utf-8", "utf-8-sig", "utf-16"] * 2):
        random.Random(seed).shuffle(entries)
        path = write("\n".join(entries).replace("\n", "\r\n"), encoding)
        assert {run.folder for run in read_runs(path)} == folders


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tasks: toy\n\nsedes: [0]", "line 3: unknown key 'sedes'; did you mean 'seeds'"),
        ("# first\ntask: toy", "line 2: unknown key 'task'; did you mean 'tasks'"),
        ("tasks: toy\nvary:\n  clip: [0.1]\n  gama: [0.9]", "line 4: unknown setting 'gama'; did you mean 'gamma'"),
        ("tasks: toy\nvary:\n  actor_rate: [0.1]", "line 3: the setting 'actor_rate' is now called 'actor_lr'"),
        ("tasks: toy\nsettings:\n  alpha: 1", "line 3: unknown setting 'alpha'"),
        ("tasks:\n- toy\n- tooy", "line 3: unknown task 'tooy'"),
        ("tasks: toy\nalgos: [ppo, sak]", "line 2: unknown learner 'sak'; did you mean 'sac'"),
        ("algos: sac\ntasks: CartPole-v1", "line 2: .*CartPole-v1"),
        ("tasks: toy\nvary:\n  gamma:\n  - 0.9\n  - 1.5", "line 5: ppo on toy: setting gamma=1.5"),
        ("tasks: toy\nsettings:\n  gamma: [0.9, 0.8]", "line 3: .*go under `vary`"),
        ("tasks: toy\nvary:\n  gamma: [0,9, 0,8]", "line 3: vary: gamma: lists a value twice"),
        ("tasks: toy\nsettings: {clip: 0.1}\nvary: {clip: [0.2]}", "line 3: 'clip' is under both"),
        ("tasks: toy\nseeds: 5", "line 2: seeds: needs a list"),
        ("tasks: toy\nseeds: [-1]", "line 2: .*seed"),
        ("tasks: toy\ntasks: acrobot", "line 2: not valid YAML: .*duplicate key"),
        ("tasks: toy\nvary:\n\tclip: [0.1]", "line 3: not valid YAML"),
        ("tasks: toy\ndemos: good.npz\nalgos: ppo", "line 2: none of the learners takes demonstrations"),
        ("tasks: vehicle\nvary: {clip: [0.1]}", "line 2: the default learner, bptt, has no .*`algos: ppo`"),
        ("tasks: [vehicle, toy]\nalgos: bptt", "line 1: bptt cannot differentiate the task 'toy'"),
        ("tasks: toy\nalgos: bc\ndemos: absent.npz", "line 3: .*absent.npz"),
        (f"tasks: [quadrotor, toy]\nrobot_config: {ROOT}/examples/robot-config.yaml", "line 2: .*'toy' has no const"),
        ("tasks: toy\nalgos: bc", "line 1: .*no scripted demonstrations"),
        ("tasks: toy\nvary:\nsettings:\n  decay_steps:", "line 4: decay_steps has no value"),
        ("seeds: [0]", "tasks: Field required"),
        ("", "expected `key: value` entries"),
        ("\0", "not YAML text"),
        (f"tasks: toy\nseeds: {list(range(101))}\nvary: {{steps: {list(range(1, 101))}}}", "has 10,100 combinations"),
        ("#" * 2**19, "may hold 256 KiB at most"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_file_is_refused_at_its_line_before_any_work(write, tmp_path, text, cause):
    with pytest.raises(InputError, match=f"grid.yaml: {cause}"):
        sweep(write(text), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_runs_are_ordinary_and_finished_ones_are_not_repeated(write, tmp_path):
    out = tmp_path / "out"
    assert len(sweep(write(TINY), out=out, dry_run=True).runs) == 2 and not out.exists()
    first = sweep(write(TINY), out=out, jobs=1)
    assert (first.trained, first.passed) == (2, True) and index_of(out) == first.runs
    entry, before = first.runs[1], stamps(out)
    alone = train("toy", seed=1, out=tmp_path / "alone", settings=entry["settings"], progress=False)
    assert load_policy(out / entry["folder"]).metadata.samples == load_policy(alone.policy).metadata.samples

    grown = sweep(write(TINY + "vary: {clip: [0.2, 0.1]}"), out=out, jobs=1)
    assert [run["status"] for run in grown.runs] == ["finished"] * 4 and grown.trained == 2
    assert before.items() < stamps(out).items()

    config = out / entry["folder"] / runs.CONFIG
    config.write_text(config.read_text().replace('"epochs": ', '"epochs": 1'))
    with pytest.raises(InputError, match="seed-1: its epochs is 1"):
        sweep(write(TINY), out=out)


def test_a_failed_or_stopped_run_costs_no_other_and_is_tried_again(write, tmp_path, monkeypatch):
    out, problems = tmp_path / "out", {0: CheckFailed("non-finite loss"), 2: KeyboardInterrupt()}
    file = write(TINY.replace("[0, 1]", "[0, 1, 2]"))

    def troubled(*arguments, seed, out, **options):
        if seed in problems:
            out.mkdir(parents=True, exist_ok=True)
            (out / ".config.json.0.partial").touch()
            raise problems[seed]
        train(*arguments, seed=seed, out=out, **options)

    monkeypatch.setattr(run_module, "train", troubled)
    with pytest.raises(KeyboardInterrupt, match="same command"):
        sweep(file, out=out, jobs=1)
    assert [run["status"] for run in index_of(out)] == ["failed", "finished", "pending"]
    del problems[2]
    result = sweep(file, out=out, jobs=1)
    assert (result.trained, result.passed) == (1, False) and "non-finite loss" in result.as_text()
    problems.clear()
    assert sweep(file, out=out, jobs=1).trained == 1


def test_demonstrations_lie_beside_the_file_and_go_to_the_learners_that_take_them(write, tmp_path):
    np.savez(tmp_path / "good.npz", state=np.eye(3)[[0, 1, 2] * 20], action=[[1], [0], [-1]] * 20, episode_ends=[60])
    file = write("tasks: Pendulum-v1\nalgos: [bc, ppo]\ndemos: good.npz\nsettings: {steps: 20, rollout: 32}")
    result = sweep(file, out=tmp_path / "out", jobs=1)
    assert [runs.read_config(result.out / run["folder"]).demos for run in result.runs] == [
        (f"{tmp_path}/good.npz",),
        (),
    ]
    assert result.passed
    with pytest.raises(InputError, match="not sent to a cluster"):
        sweep(file, out=tmp_path / "out", address="nowhere")


def test_a_robots_own_demonstrations_are_learned_without_history_and_found_again(write, tmp_path):
    write_npz(tmp_path / "good.npz", script("vehicle", 2, 0, 0))
    file, out = write("tasks: vehicle\nalgos: bc\ndemos: good.npz\nsettings: {steps: 20}"), tmp_path / "out"
    assert not load_policy(out / sweep(file, out=out, jobs=1).runs[0]["folder"]).recurrent
    assert sweep(file, out=out, jobs=1).trained == 0


def test_a_robot_config_lies_beside_the_file_and_each_set_of_constants_has_its_own_runs(write, tmp_path):
    text, out = TINY.replace("toy", "vehicle\nalgos: ppo").replace("[0, 1]", "[0]"), tmp_path / "out"
    for mass, trained in [(5, 1), (6, 1), (5.0, 0)]:
        (tmp_path / "car.yaml").write_text(f"mass: {mass}")
        result = sweep(write(text + "robot_config: car.yaml"), out=out, jobs=1)
        assert result.trained == trained and index_of(out)[0]["constants"] == {"mass": mass}
        assert load_policy(out / result.runs[0]["folder"]).metadata.constants == {"mass": mass}
    assert sweep(write(text), out=out, dry_run=True).runs[0]["status"] == "pending"


@pytest.mark.parametrize("given", ["", ", bfloat16: false"])
def test_a_sweep_continues_on_a_processor_with_another_default_for_bfloat16(write, tmp_path, monkeypatch, given):
    file, out = write(f"tasks: toy\nalgos: sac\nsettings: {{steps: 8, batch: 8{given}}}"), tmp_path / "out"
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    (folder,) = (out / run["folder"] for run in sweep(file, out=out, jobs=1).runs)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert sweep(file, out=out, jobs=1).trained == 0
    (folder / runs.POLICY).unlink()
    assert sweep(file, out=out, jobs=1).trained == 1 and list(stamps(out)) == [folder / runs.POLICY]
    assert runs.read_config(folder).settings["bfloat16"] == (not given)


def test_other_folders_and_a_second_sweep_are_refused(write, tmp_path):
    with pytest.raises(InputError, match="is not a sweep's folder"):
        sweep(write(TINY), out=tmp_path)
    with runs.lock_folder(tmp_path / "out"), pytest.raises(InputError, match="another process"):
        sweep(write(TINY), out=tmp_path / "out", jobs=1)


def test_a_bad_address_is_refused_and_starts_no_cluster(write, tmp_path):
    ray = pytest.importorskip("ray")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address, cause in {"local": "HOST:PORT", f"127.0.0.1:{unheard.getsockname()[1]}": "no Ray cluster"}.items():
            with pytest.raises(InputError, match=cause):
                sweep(write(TINY), out=tmp_path / "out", address=address)
    assert not ray.is_initialized() and not (tmp_path / "out").exists()


WORK = """
import os, psutil
def work(name, deaths, root):
    with (root / name).open("a") as file:
        file.write("x")
    assert not psutil.Process().net_connections("inet")
    if len((root / name).read_text()) <= deaths:
        os.kill(os.getpid(), 9)
    if name == "raises":
        raise KeyError(name)
"""


def test_a_dead_process_costs_only_an_attempt_at_its_own_job(tmp_path, monkeypatch):
    (tmp_path / "sweep_work.py").write_text(WORK)
    monkeypatch.syspath_prepend(tmp_path)
    work, deaths = importlib.import_module("sweep_work").work, {"once": 1, "always": 99, "never": 0, "raises": 0}
    jobs = [Job(Path(name), partial(work, name, count)) for name, count in deaths.items()]
    before = set(psutil.Process().children())
    with open_workers(2) as workers:
        failures = {str(job.folder): failure for job, failure in execute(workers, tmp_path, jobs)}
    assert [len((tmp_path / name).read_text()) for name in deaths] == [2, ATTEMPTS, 1, 1]
    assert failures["once"] is failures["never"] is None
    assert "died 3 times" in str(failures["always"]) and "KeyError" in str(failures["raises"])
    assert not [child for child in set(psutil.Process().children()) - before if "spawn_main" in str(child.cmdline())]


DRIVER = """
import sys
from entropy_training.sweeps.sweep import sweep
sweep(sys.argv[1], out=sys.argv[2], address=sys.argv[3])
"""


def wait_for(condition, driver):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert driver.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    return result


def trainers(nodes):
    """The cluster's processes that hold a run's folder, with that folder."""
    found = []
    for process in psutil.Process(nodes.pid).children(recursive=True):
        try:
            links = [str(link.readlink()) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
        except OSError:
            continue
        found += [(process, link) for link in links if Path(link).name.startswith("seed-")]
    return found


@pytest.mark.slow
def test_on_ray_a_killed_worker_and_a_killed_driver_lose_no_finished_run(write, tmp_path):
    pytest.importorskip("ray")
    helper, out = runpy.run_path(f"{ROOT}/benchmarks/ray_nodes.py"), tmp_path / "out"
    out.mkdir()
    if not helper["can_isolate"](out):
        pytest.skip("needs `unshare` and `ip`, and leave to make a private network namespace")
    file = write(TINY.replace("[0, 1]", str(list(range(8)))).replace("256", "8192"))
    with helper["two_nodes"](out) as nodes:
        command = [*nodes.prefix, sys.executable, "-c", DRIVER, file, out, nodes.address]
        with subprocess.Popen(command, env=nodes.environment) as driver:
            try:
                wait_for(lambda: stamps(out), driver)
                worker, folder = wait_for(lambda: trainers(nodes), driver)[0]
                worker.kill()
                wait_for(lambda: any(out.glob(f"*/*/*/{Path(folder).name}/{runs.POLICY}")), driver)
            finally:
                driver.kill()
        before = stamps(out)
        unfinished = max(before)  # as if stopped before its export, so that its checkpoint has to travel
        samples = load_policy(unfinished).metadata.samples
        unfinished.unlink()
        del before[unfinished]
        subprocess.run(command, env=nodes.environment, check=True, timeout=300)
        assert not any(Path(f"/proc/{nodes.pid}/root{out}").iterdir())
    assert [run["status"] for run in index_of(out)] == ["finished"] * 8
    assert before and before.items() < stamps(out).items()
    assert load_policy(unfinished).metadata.samples == samples
    assert len(list(unfinished.parent.glob("events.*"))) == 2


def test_an_earlier_releases_sweep_keeps_its_runs_after_the_defaults_change(tmp_path, monkeypatch):
    released = Path(__file__).parents[1] / "released"
    out = shutil.copytree(released / "sweep", tmp_path / "sweep")
    before = [run["folder"] for run in index_of(out)]
    # One default that the file leaves alone, and one that now equals what the file gives.
    changed = {"gamma": 0.9, "decay_steps": 999, "actor": (8,)}
    monkeypatch.setattr(settings_module, "task_hyperparameters", lambda _: {"ppo": changed, "off-policy": changed})
    swept = sweep(released / "sweep.yaml", out=out, dry_run=True)
    assert [(run["folder"], run["status"]) for run in swept.runs] == [(folder, "finished") for folder in before]
