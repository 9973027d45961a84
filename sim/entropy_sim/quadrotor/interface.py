"""The quadrotor's observation terms and the meaning of its action, for training and for the controller alike."""

import math

import numpy as np
from gymnasium.spaces import Box

from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.forces import MAX_SPEED, thrust_at
from entropy_sim.references import reference
from entropy_sim.rotations import Axes, axes_of, quaternion, to_body, to_world
from entropy_sim.task import Channel, Part, TaskSpec, xyz
from entropy_sim.vectors import Vector, clamp, minus, norm, plus, scaled, shortened, store, times, vector

_MIXES = ("collective", "roll", "pitch", "yaw")
_MIX_SIGNS = ((1.0, 1.0, 1.0, 1.0), c.ROLL_SIGNS, c.PITCH_SIGNS, c.YAW_SIGNS)
_MIX_RANGES = (600.0, 400.0, 400.0, 300.0)  # rad/s of each rotor, at an action of 1

# Vectors are in the body frame, so that a policy need not learn each heading anew.
SPEC = TaskSpec(
    name="quadrotor",
    observations=(
        *xyz("position_error", "m"),
        *xyz("velocity_error", "m/s"),
        *xyz("error_integral", "m s"),
        *xyz("reference_lift", "m/s^2"),
        *xyz("reference_jerk", "m/s^3"),
        *xyz("reference_snap", "m/s^4"),
        *xyz("rate_error", "rad/s"),
        Channel("heading_error", "rad"),
        Channel("reference_yaw_rate", "rad/s"),
        Channel("extra_lift", "m/s^2"),
        *(Channel(f"rotors_{mix}") for mix in _MIXES),
        *xyz("near_position_error", "m"),
        *xyz("near_velocity_error", "m/s"),
    ),
    actions=tuple(Channel(mix) for mix in _MIXES),
    action_space=Box(-1, 1, (4,), np.float32),
    period=c.PERIOD,
    extras=(
        *xyz("projected_gravity"),
        *xyz("velocity", "m/s"),
        *xyz("rates", "rad/s"),
        *(Channel(f"command_{mix}") for mix in _MIXES),
        *xyz("far_velocity_error", "m/s"),
        Channel("roll_error", "rad"),
        Channel("pitch_error", "rad"),
        *xyz("far_position_error", "m"),
    ),
    reference=(  # in the world frame
        Part("reference_position", 3, "m"),
        Part("reference_velocity", 3, "m/s"),
        Part("reference_acceleration", 3, "m/s^2"),
        Part("", reference.YAW - reference.JERK),
        Part("reference_yaw", 1, "rad"),
    ),
)

# The state that the observation carries from one step to the next.
MEMORY = np.dtype(
    [
        ("integral", float, 3),
        ("rotors", float, 4),  # their estimated speeds
        ("command", float, 4),  # the speeds last commanded
        ("climb", float),
        ("extra_lift", float),
        ("started", bool),
    ],
    align=True,
)

# Errors are clipped, so that a policy far from its reference acts as it did in training.
_LARGEST_ERROR, _LARGEST_VELOCITY_ERROR, _LARGEST_HEADING_ERROR = 0.3, 1.0, 0.5
# The same errors, clipped tightly. They let a policy be stiff near its reference and gentle far from it.
_NEAR_ERROR, _NEAR_VELOCITY_ERROR = 0.03, 0.15
_FAR_ERROR, _FAR_VELOCITY_ERROR = 1.5, 5.0  # and loosely, to tell a hard push from a light one, and to brake in time
_LARGEST_INTEGRATED_ERROR = 0.05
_INTEGRAL_KEPT = math.exp(-c.PERIOD / 2.0)
_OBSERVER_SPEED = 5.0  # rad/s
# The filter of the `rotors_*` terms. It is fixed, whatever the motors' lag, since policies are trained on its output.
ROTOR_RESPONSE = 1 - math.exp(-c.PERIOD * 6.887)


@kernel
def is_lifting(frame: Airframe, thrust: float) -> bool:
    """Whether the rotors have spun up."""
    return thrust > 0.6 * frame.mass * c.GRAVITY


@kernel
def needed_lift(frame: Airframe, setpoint: np.ndarray) -> Vector:
    """The thrust per mass that flies a setpoint against gravity and drag, in the world frame."""
    drag = times(frame.drag_per_mass, vector(setpoint, reference.VELOCITY))
    return plus(plus(vector(setpoint, reference.ACCELERATION), drag), (0.0, 0.0, c.GRAVITY))


@kernel
def tilt_towards(axes: Axes, lift: Vector) -> Vector:
    """The turn that points the thrust along `lift`, of length 2 sin(angle / 2)."""
    x, y, z = to_body(axes, scaled(lift, 1 / norm(lift)))
    return scaled((-y, x, 0.0), math.sqrt(2 / max(1 + z, 1e-6)))


@kernel
def tilt_following(frame: Airframe, axes: Axes, lift_change: Vector, setpoint: np.ndarray) -> Vector:
    """The roll and pitch derivative that matches a derivative of the needed lift."""
    x, y, _ = scaled(to_body(axes, lift_change), 1 / norm(needed_lift(frame, setpoint)))
    return -y, x, 0.0


@kernel
def lift_derivative(frame: Airframe, setpoint: np.ndarray, order: int) -> Vector:
    """The first or second derivative of the needed lift."""
    column = reference.ACCELERATION + 3 * order
    return plus(vector(setpoint, column), times(frame.drag_per_mass, vector(setpoint, column - 3)))


@kernel
def needed_rates(frame: Airframe, axes: Axes, setpoint: np.ndarray) -> Vector:
    """The body rates that fly a setpoint."""
    roll, pitch, _ = tilt_following(frame, axes, lift_derivative(frame, setpoint, 1), setpoint)
    return roll, pitch, setpoint[reference.YAW_RATE]


@kernel
def heading_error(axes: Axes, setpoint: np.ndarray) -> float:
    """The yaw still to turn: 2 sin(angle / 2), which is near the angle and, unlike it, needs no arctangent."""
    x, y, _ = axes[0]
    cosine, sine = setpoint[reference.YAW_COS], setpoint[reference.YAW_SIN]
    aligned = (x * cosine + y * sine) / math.sqrt(x * x + y * y + 1e-12)
    return math.copysign(math.sqrt(max(0.0, 2 - 2 * aligned)), x * sine - y * cosine)


@kernel
def _extra_lift(frame: Airframe, memory: Record, axes: Axes, sensed: np.ndarray) -> float:
    """A disturbance observer: the upward acceleration that the commands do not explain, in m/s^2."""
    climb = to_world(axes, vector(sensed, state.VELOCITY))[2]
    thrust = 0.0
    for rotor in range(4):
        thrust += thrust_at(memory.rotors[rotor])
    # The floor's push is not lift.
    if memory.started and is_lifting(frame, thrust) and sensed[state.POSITION + 2] > c.REST_HEIGHT + 0.01:
        surprise = climb - memory.climb
        memory.extra_lift = clamp(memory.extra_lift + _OBSERVER_SPEED**2 * c.PERIOD * surprise, -3.0, 3.0)
        climb = memory.climb + 2 * _OBSERVER_SPEED * c.PERIOD * surprise
    acceleration = thrust / frame.mass * axes[2][2] - c.GRAVITY - frame.drag_per_mass[2] * climb + memory.extra_lift
    memory.climb, memory.started = climb + c.PERIOD * acceleration, True
    return memory.extra_lift


@kernel
def _store_mixes(frame: Airframe, speeds: np.ndarray, observation: np.ndarray, start: int) -> None:
    """Store rotor speeds as the action that would command them."""
    for mix in range(4):
        offset = 0.0
        for rotor in range(4):
            offset += _MIX_SIGNS[mix][rotor] * (speeds[rotor] - frame.hover_speed)
        observation[start + mix] = clamp(offset / (4 * _MIX_RANGES[mix] * (1.0 if mix else frame.stretch)), -1.0, 1.0)


@kernel
def observe(frame: Airframe, memory: Record, sensed: np.ndarray, setpoint: np.ndarray, observation: np.ndarray) -> None:
    """Fill in the observation terms, in the library's order. Call it once a period, since it integrates."""
    axes = axes_of(quaternion(sensed, state.ATTITUDE))
    error = minus(vector(setpoint, reference.POSITION), vector(sensed, state.POSITION))
    velocity_error = minus(to_body(axes, vector(setpoint, reference.VELOCITY)), vector(sensed, state.VELOCITY))
    integral = scaled(vector(memory.integral), _INTEGRAL_KEPT)
    integral = plus(integral, shortened(error, _LARGEST_INTEGRATED_ERROR), c.PERIOD)
    store(memory.integral, 0, integral)
    store(observation, 0, to_body(axes, shortened(error, _LARGEST_ERROR)))
    store(observation, 3, shortened(velocity_error, _LARGEST_VELOCITY_ERROR))
    store(observation, 6, to_body(axes, integral))
    store(observation, 9, to_body(axes, needed_lift(frame, setpoint)))
    store(observation, 12, to_body(axes, vector(setpoint, reference.JERK)))
    store(observation, 15, to_body(axes, vector(setpoint, reference.SNAP)))
    store(observation, 18, minus(needed_rates(frame, axes, setpoint), vector(sensed, state.RATES)))
    observation[21] = clamp(heading_error(axes, setpoint), -_LARGEST_HEADING_ERROR, _LARGEST_HEADING_ERROR)
    observation[22] = setpoint[reference.YAW_RATE]
    last_command = memory.command if memory.started else memory.rotors
    observation[23] = _extra_lift(frame, memory, axes, sensed)
    _store_mixes(frame, memory.rotors, observation, 24)
    store(observation, 28, to_body(axes, shortened(error, _NEAR_ERROR)))
    store(observation, 31, shortened(velocity_error, _NEAR_VELOCITY_ERROR))
    if len(observation) > 34:
        store(observation, 34, to_body(axes, (0.0, 0.0, -1.0)))
        store(observation, 37, vector(sensed, state.VELOCITY))
        store(observation, 40, vector(sensed, state.RATES))
        _store_mixes(frame, last_command, observation, 43)
        store(observation, 47, shortened(velocity_error, _FAR_VELOCITY_ERROR))
        store(observation, 50, tilt_towards(axes, needed_lift(frame, setpoint))[:2])
        store(observation, 52, to_body(axes, shortened(error, _FAR_ERROR)))


def collective_limits(frame: Airframe) -> tuple[float, float]:
    """The collective actions that command the lowest and the highest rotor speed."""
    reach = frame.stretch * _MIX_RANGES[0]
    return (frame.min_speed - frame.hover_speed) / reach, (MAX_SPEED - frame.hover_speed) / reach


@kernel
def mix_action(frame: Airframe, action: np.ndarray, command: np.ndarray) -> None:
    """Turn an action into rotor speeds about hover. Roll and pitch take room from the collective, to stay upright."""
    collective, roll, pitch, yaw = action
    roll, pitch = _MIX_RANGES[1] * clamp(roll, -1.0, 1.0), _MIX_RANGES[2] * clamp(pitch, -1.0, 1.0)
    highest = max(frame.hover_speed, MAX_SPEED - (abs(roll) + abs(pitch)) / 2)
    base = min(frame.hover_speed + frame.stretch * _MIX_RANGES[0] * clamp(collective, -1.0, 1.0), highest)
    yaw = _MIX_RANGES[3] * clamp(yaw, -1.0, 1.0)
    for rotor in range(4):
        speed = base + c.ROLL_SIGNS[rotor] * roll + c.PITCH_SIGNS[rotor] * pitch + c.YAW_SIGNS[rotor] * yaw
        command[rotor] = clamp(speed, frame.min_speed, MAX_SPEED)


@kernel
def remember_command(memory: Record, command: np.ndarray) -> None:
    """Estimate the rotor speeds at the time the next command will begin to act. A Crazyflie cannot sense them."""
    for rotor in range(4):
        memory.rotors[rotor] += ROTOR_RESPONSE * (command[rotor] - memory.rotors[rotor])
        memory.command[rotor] = command[rotor]


@kernel
def forget(memory: Record, rotor_speed: float) -> None:
    """Clear the memory, for a robot whose rotors turn at this speed (rad/s)."""
    store(memory.integral, 0, (0.0, 0.0, 0.0))
    store(memory.rotors, 0, (rotor_speed, rotor_speed, rotor_speed, rotor_speed))
    memory.climb = memory.extra_lift = 0.0
    memory.started = False
