import json
import subprocess
import sys

import pytest

from entropy_ctrl.cli import _parser, main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return call


def result(cli, *arguments):
    status, printed, _ = cli(*arguments, "--json")
    assert status == 0
    return json.loads(printed)


def test_tasks_lists_names(cli):
    listed = result(cli, "tasks")
    assert "quadrotor" in listed["tasks"] and "ppo" in listed["algos"] and "quadrotor-ppo" in listed["policies"]


def test_train_inspect_and_eval_a_gymnasium_task(cli):
    trained = result(
        cli, "train", "Pendulum-v1", "--steps", 200, "--set", "num_envs=2", "rollout=50", "--set", "actor=8,8"
    )
    assert (trained["steps"], trained["updates"], trained["config"]["actor"]) == (200, 10, [8, 8])
    described = result(cli, "inspect", trained["policy"])
    assert (described["kind"], described["task"], described["training"]["steps"]) == ("policy", "Pendulum-v1", 200)
    assert -2000 < result(cli, "eval", trained["run"], "--episodes", 1)["return_mean"] < 0
    assert "trained for 'Pendulum-v1'" in cli("run", "quadrotor", "--policy", trained["policy"])[2]


def test_eval_prints_the_classical_figures_beside_the_policys(cli):
    status, printed, _ = cli(
        "eval", "quadrotor-ppo", "--episodes", 2, "--world", "batched", "--fault", "wind=1", "noise=2"
    )
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    assert status == 0 and rows["policy"] == ["classical"] and len(rows["rmse_m"]) == 2
    assert rows["faults"] == ["wind=1,", "noise=2"]


@pytest.mark.parametrize("command", ["improve P --out O", "calibrate P", "train T --demos", "train T --failures"])
def test_a_bags_report_is_not_taken_for_another_bag(command):
    options = vars(_parser().parse_args([*command.split(), "bags/a", "bags/a.html", "bags/b.html"]))
    assert ["bags/a", "bags/b.html"] in options.values()


def test_inspect_tells_bags_and_references_apart(cli, shared):
    for bag in (path for path in (shared / "data" / "bags").iterdir() if path.is_dir()):
        described = result(cli, "inspect", bag)
        assert described["kind"] == "bag" and sum(described["topics"].values()) > 0
    described = result(cli, "inspect", shared / "data/tracks/crazyswarm/figure8.csv")
    assert described["kind"] == "reference" and described["length_m"] == pytest.approx(6, abs=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fly", "invalid choice"),
        ("train quadcopter", "unknown task"),
        ("train quadrotor --steps many", "--steps"),
        ("train quadrotor --set gamma", "KEY=VALUE"),
        ("train quadrotor --out taken", "taken: already exists"),
        ("train CartPole-v1 --out taken/note.txt/run", "not a writable folder"),
        ("eval missing.onnx", "missing.onnx"),
        ("eval quadrotor-ppo --fault motor=7", "motor=7"),
        ("run blimp", "unknown robot"),
        ("run quadrotor --driver radio", "unknown driver"),
        ("run quadrotor --duration -1", "duration=-1"),
        ("run quadrotor --namespace 9lives", "namespace=9lives"),
        ("run quadrotor --reference taken/note.txt", "note.txt"),
        ("run quadrotor --record taken", "never overwritten"),
        ("run quadrotor --failure-folder taken/note.txt", "not a writable folder"),
        ("run quadrotor --namespace aé", "namespace=aé"),
        ("run quadrotor --record broken", "not a writable folder"),
        ("run quadrotor --set gefence=2", "unknown setting 'gefence'"),
        ("run opencat --set roll_sign=none", "roll_sign=None"),
        ("run opencat --driver serial --port taken/note.txt", "not a serial port"),
        ("reproduce toy --out taken/note.txt", "not a writable folder"),
        ("reproduce mebac --out broken", "not a writable folder"),
        ("calibrate quadrotor-ppo --out broken/new.onnx", "not a writable folder"),
        ("import taken/note.txt --task toy --normaliser none --out new.txt", "ends in .onnx"),
        ("train a:b:c", "cannot be made"),
        ("inspect missing", "missing"),
        ("inspect taken", "neither a bag"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(cli, tmp_path, arguments, cause):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "note.txt").write_text("mine")
    (tmp_path / "broken").symlink_to("unplugged/disk")
    status, printed, logged = cli(*arguments.split())
    assert (status, printed) == (2, "") and cause in logged and logged.count("\n") == 1
    assert {path.name for path in tmp_path.rglob("*")} == {"taken", "note.txt", "broken"}


@pytest.mark.parametrize(
    ("arguments", "status"), [("tasks", 0), ("eval quadrotor-ppo --episodes 1", 0), ("train quadrotor", 2)]
)
def test_the_robots_side_works_without_torch(tmp_path, arguments, status):
    code = "import sys; sys.modules['torch'] = None; from entropy_ctrl.__main__ import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments.split()], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == status and ("`train` extra" in done.stderr) == bool(status)
