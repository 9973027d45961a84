"""An independent check: RotorPy's Crazyflie, with RotorPy's forces, motors, rate loop and integrator.

Ours are the sensor noise, the delay of commands, the floor and what counts as a crash. A robot config replaces only the
values that it names. There are no tolerances: the robots of a batch differ in their noise alone.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.kernels import Record
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import airframe
from entropy_sim.quadrotor.batched_world import stand
from entropy_sim.quadrotor.rates_world import RatesWorld
from entropy_sim.quadrotor.world import QuadrotorWorld
from entropy_sim.robot_constants import Constants
from entropy_sim.variation import DEFAULT_RANGES, Randomization

_ROTORS = ("r2", "r3", "r4", "r1")  # RotorPy's names, in our order
# What a robot config may give: RotorPy's own constants, and those of our link and estimator.
_EXPRESSED = {
    *("mass", "arm", "max_thrust", "inertia_x", "inertia_y", "inertia_z", "motor_lag", "thrust", "torque_per_thrust"),
    *("drag_xy", "drag_z", "wind_x", "wind_y", "gust", *(name.replace("rotor", "motor") for name in c.ROTORS)),
    *("latency", "noise", "command_loss", "loss_duration", "drift", "estimator_delay", "jump", "jump_rate"),
    *("radio_delay", "max_rate", "max_yaw_rate"),
}


def _parameters(own: Mapping[str, Any], constants: Constants) -> dict[str, object]:
    """RotorPy's Crazyflie, changed by a robot config. What is not given grows as in a scale model."""
    if unknown := [name for name in constants if name not in _EXPRESSED]:
        raise InputError(f"world 'rotorpy' cannot express the constant '{unknown[0]}'")
    own_arm = float(np.linalg.norm(own["rotor_pos"]["r1"]))
    mass, arm = constants.get("mass", own["mass"]), constants.get("arm", own_arm)
    load, size = mass / own["mass"], arm / own_arm
    k_eta = own["k_eta"] * constants.get("max_thrust", c.MAX_THRUST) / c.MAX_THRUST
    # Its drag is in proportion to the rotors' speeds, and ours is given at hover.
    hover_speeds = 4 * np.sqrt(mass * c.GRAVITY / (4 * k_eta))
    directions = dict(zip(own["rotor_pos"], own["rotor_directions"], strict=True))
    return {
        **own,
        **{f"I{x}{x}": constants.get(f"inertia_{x}", own[f"I{x}{x}"] * load * size**2) for x in "xyz"},
        **{
            key: constants[name] * mass / hover_speeds if name in constants else own[key] * load
            for name, key in (("drag_xy", "k_d"), ("drag_z", "k_z"))
        },
        "mass": mass,
        "rotor_pos": {name: own["rotor_pos"][name] * size for name in _ROTORS},
        "rotor_directions": np.array([directions[name] for name in _ROTORS]),
        "k_eta": k_eta,
        # Its own yaw torque is 4.6 times that measured on a Crazyflie.
        "k_m": k_eta * airframe(constants).levers[2],
        "tau_m": constants.get("motor_lag", own["tau_m"]),
    }


class RotorPyWorld(QuadrotorWorld):
    """Takes rotor speeds as they are. At that of hover, RotorPy's rotors give 16% more thrust than ours."""

    steps_per_period = 1

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), gui: bool = False) -> None:
        if gui:
            raise InputError("world 'rotorpy' has no window")
        super().__init__(count, seed, faults)

    def configure(self, constants: Constants, randomization: Randomization = DEFAULT_RANGES) -> None:
        if randomization:
            raise InputError("world 'rotorpy' takes no domain randomization: it is for checking, and not for training")
        try:
            from rotorpy.vehicles.crazyflie_params import quad_params
            from rotorpy.vehicles.multirotor import Multirotor
        except ImportError as error:
            raise InputError(f"world 'rotorpy' needs this project's `rotorpy` extra: {error}") from None
        super().configure(constants, randomization)
        parameters, self._step = _parameters(quad_params, constants), c.PERIOD / self.steps_per_period
        # The same error control as its default, RK45, with fewer evaluations in so short a step.
        self._vehicle = Multirotor(parameters, integrator_kwargs={"method": "RK23", "first_step": self._step})
        self._nominal = Multirotor(parameters, control_abstraction="cmd_ctbr")
        # A reset draws from these, so that faults then change RotorPy's values in the records.
        self.ranges["mass"], self.ranges["motor_lag"] = self._nominal.mass, self._nominal.tau_m
        for axis, inertia in zip("xyz", self._nominal.inertia.diagonal(), strict=True):
            self.ranges[f"inertia_{axis}"] = inertia
        if "thrust" in self.ranges.dtype.names:
            self.ranges["thrust"] = constants.get("thrust", 1.0)

    def _move(self) -> None:
        self._integrate(self.steps_per_period)

    def _integrate(self, substeps: int) -> None:
        for robot in self.robots:
            self._adopt(robot)
            for _ in range(substeps):
                self._advance(robot)

    def _adopt(self, robot: Record) -> None:
        """Give the vehicle this robot's mass, motor lag and thrust."""
        vehicle, nominal = self._vehicle, self._nominal
        vehicle.mass, vehicle.tau_m = robot["mass"] * self.frame.power, robot["motor_lag"]
        vehicle.weight[2] = -vehicle.mass * vehicle.g
        vehicle.k_eta, vehicle.k_m = robot["thrust_scale"] * nominal.k_eta, robot["thrust_scale"] * nominal.k_m

    def _advance(self, robot: Record) -> None:
        state = {
            "x": robot["position"],
            "v": robot["velocity"],
            "q": robot["attitude"][[1, 2, 3, 0]],
            "w": robot["rates"],
            "wind": robot["wind"] + robot["gusting"],
            "rotor_speeds": robot["rotors"],
        }
        # Its rotors are all alike, so a weak one turns more slowly.
        speeds = self._speeds(robot, state).clip(0, self._vehicle.rotor_speed_max) * np.sqrt(robot["strength"])
        state = self._vehicle.step(state, {"cmd_motor_speeds": speeds}, self._step)
        robot["position"], robot["velocity"], robot["rates"] = state["x"], state["v"], state["w"]
        robot["attitude"], robot["rotors"] = state["q"][[3, 0, 1, 2]], state["rotor_speeds"]
        if state["x"][2] < c.REST_HEIGHT:  # its own floor holds a robot until it climbs a millimetre in one step
            stand(robot)

    def _speeds(self, robot: Record, state: Mapping[str, np.ndarray]) -> np.ndarray:
        return robot["targets"]


class RotorPyRatesWorld(RotorPyWorld, RatesWorld):
    """RotorPy's proportional rate loop replaces the firmware. It takes the yaw command as the rate about body z."""

    steps_per_period = 4  # that loop runs once a step, and its gain of 200/s needs a short one

    def _speeds(self, robot: Record, state: Mapping[str, np.ndarray]) -> np.ndarray:
        if robot["setpoint"][0] <= 0 or robot["crashed"]:
            return np.zeros(4)
        command = {"cmd_thrust": robot["setpoint"][0] * self.frame.power, "cmd_w": robot["setpoint"][1:]}
        return self._nominal.get_cmd_motor_speeds(state, command)
