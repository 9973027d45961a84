import numpy as np
import pytest

from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.fault_schedule import MOST_FAULTS, FaultSchedule
from entropy_sim.faults import KINDS, Fault, parse_faults
from entropy_sim.opencat.bullet_body import BulletBody
from entropy_sim.worlds.world import COMMAND_HISTORY


def test_faults_are_kept_ended_and_added():
    schedule = FaultSchedule(parse_faults("wind=5@1,motor=0.8,noise=3@9"), 0.01)
    schedule = schedule.changed(parse_faults("motor=0.8,push=1,lag=0.1@1..2"), 300)
    assert list(map(str, schedule.faults)) == ["wind=5@1..3", "motor=0.8", "push=1@3", "lag=0.1@4..5"]
    schedule = schedule.changed(parse_faults("push=1,push=1"), 450)
    assert ",".join(map(str, schedule.faults[1:])) == "motor=0.8@0..4.5,push=1@3,lag=0.1@4..4.5,push=1@4.5"
    with pytest.raises(InputError, match="at most"):
        schedule.changed([Fault("wind", 1)] * MOST_FAULTS, 500)


@pytest.mark.parametrize("robot", ["quadrotor", "vehicle", "opencat"])
@pytest.mark.parametrize("seed", range(5))
def test_faults_changed_under_way_give_the_episode_that_their_schedule_does_from_the_start(robot, seed):
    spec, random = robot_spec(robot), np.random.default_rng(seed)

    def draw():
        name, start = random.choice(list(spec.parameters.faults)), spec.period * random.integers(3)
        size = KINDS[name].lowest + (KINDS[name].highest - KINDS[name].lowest) * random.uniform(0.3, 0.6)
        return Fault(str(name), size, start, start + spec.period * random.choice([4, np.inf]))

    def run(schedule, changing):
        world, asked, states = spec.open_world("batched", 1, seed, schedule.faults, {}), list(schedule.faults), []
        world.robots["slot_mask"] = COMMAND_HISTORY - 1
        world.reset()
        for step in range(60):
            if changing and random.random() < 0.3:
                asked = [fault for fault in asked if random.random() < 0.7] + [draw(), draw()]
                schedule = schedule.changed(asked, step)
                world.set_faults(schedule.faults)
            states.append(world.step(np.full((1, len(spec.actuators.names)), 0.3 + 0.01 * step)).copy())
        return schedule, np.array(states), world.robots.copy()

    schedule, live, robots = run(FaultSchedule([draw()], spec.period), True)
    _, planned, expected = run(FaultSchedule(schedule.faults, spec.period), False)
    robots["next_change"] = expected["next_change"]
    assert len(schedule.faults) > 10 and np.array_equal(live, planned, equal_nan=True)
    assert np.array_equal(robots, expected)


def test_the_emulators_body_takes_a_fault_under_way_and_loses_it_at_a_reset():
    body = BulletBody(0)
    body.start_faults()
    body.advance(0.02)
    body.set_faults(parse_faults("latency=0.1@0.02..0.06"))
    latencies = [body.advance(0.04) or body._latency for _ in range(2)]
    body.set_faults(parse_faults("latency=0.2"))
    body.reset(), body.start_faults(), body.advance(0.2)
    assert [*latencies, body._latency] == [0.1, 0, 0]
    body.close()
