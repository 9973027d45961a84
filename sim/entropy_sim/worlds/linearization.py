"""The gradient of a robot task's cost, from Jacobians of its step.

Jacobians come from finite differences, over copies of each robot in a second batch of the same task. So the physics is
written once. A copy shares its robot's random numbers, so noise cancels.

    inputs:  dynamic state, commands that are due, action
    outputs: dynamic state, commands just queued, observation, errors

The queue of commands is not part of the state. Its gradient is passed back over the delay.
"""

import math

import numpy as np

from entropy_sim.alterations import numbers_of
from entropy_sim.kernels import kernel
from entropy_sim.task import Step
from entropy_sim.worlds.task import RobotTask

_NUDGE = 2.0**-11  # large enough for observations in float32
_LARGE = 64.0  # beyond this, a number's nudge and its largest slope grow with it
_LARGEST_SLOPE = 1e3  # a steeper one is a jump, such as a crash or a wrapped angle, and is left out
_ROUNDING = 0.01  # the cost below which a norm is rounded off

Columns = tuple[np.ndarray, np.ndarray]  # the dynamic ones, in a robot's record and in its memory's
# The robots; their records, memories and episodes as numbers; and their sensed states.
Records = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Linearization:
    """Steps a task through a window of steps, and then backpropagates its cost.

    Args:
        task: One that lists its `dynamic` fields and its `costs`.
        length: The steps in a window.
        every: The steps that share a Jacobian, which is taken in their middle.
    """

    def __init__(self, task: RobotTask, length: int, every: int) -> None:
        self._task, self._every, count, actions = task, every, task.count, len(task.spec.actions)
        robots, _, _, memories, _ = task.batch
        self._columns = _columns_of(robots, task.dynamic), _columns_of(memories, task.dynamic)
        size, actuators = sum(map(len, self._columns)), robots["commands"].shape[-1]
        inputs, outputs = size + actuators + actions, size + actuators + len(task.spec.observations)
        self._copies = task.resized(count * (1 + inputs))
        if self._copies.custom:
            self._copies.custom.calls = False  # `CustomScores.gradient` differentiates the functions, at every step
        self._own, self._copied = _records_of(task), _records_of(self._copies)
        self._nudged = np.zeros((self._copies.count, actions), np.float32)
        self._nudges = np.zeros((count, inputs))
        self._errors, self._delays = np.zeros((length, *_errors_of(task).shape)), np.zeros((length, count))
        self._begins = np.zeros((length, count), bool)
        outputs += self._errors.shape[2]
        self._jacobians = np.zeros((-(-length // every), count, inputs, outputs), np.float32)
        self._outputs = np.zeros((1 + inputs, outputs))
        self._by_output, self._by_queued = np.zeros((count, outputs), np.float32), np.zeros((length, count, actuators))
        self._by_input, self._none_ended = np.zeros((inputs, count), np.float32), np.zeros(count, bool)

    def step(self, step: int, actions: np.ndarray) -> Step:
        """Take this step of the window, with actions [robot, action]."""
        block, place = divmod(step, self._every)
        if place == min(self._every, len(self._errors) - block * self._every) // 2:
            _spread(self._own, self._copied, self._columns, actions, self._nudged, self._nudges)
            observed = self._copies.step(self._nudged).observations, _errors_of(self._copies)
            _differences(self._copied, self._columns, observed, self._nudges, self._outputs, self._jacobians[block])
        result = self._task.step(actions)
        self._errors[step], self._delays[step] = _errors_of(self._task), self._own[0]["delay"]
        if self._task.custom:
            self._begins[step] = self._own[0]["steps"] == 1
        return result

    def begin_backward(self, decay: float, limit: float) -> np.ndarray:
        """Prepare for `backward`, and return each robot's mean cost over the window.

        Args:
            decay: The share of the gradient that passes through the state in each step.
            limit: The largest norm of a robot's gradient in a step. That of an unstable one would overflow.
        """
        costs, self._by_error, start = np.zeros(self._delays.shape), np.zeros_like(self._errors), 0
        for name, size, squared in self._task.costs:
            weight, errors = self._task.spec.config.rewards[name], self._errors[..., start : start + size]
            squares = np.einsum("...i,...i", errors, errors)
            # Both are pseudo-Huber costs. A norm is rounded off only near 0.
            slope, rounding = (2 * weight, 2 * weight) if squared else (weight, _ROUNDING)
            cost = np.sqrt(slope**2 * squares + rounding**2) + 1e-12
            self._by_error[..., start : start + size] = errors * (slope**2 / cost[..., None])
            costs += cost - rounding
            start += size
        if self._task.custom:
            rewards, gradient = self._task.custom.gradient(self._errors[..., start:].copy(), self._begins)
            self._by_error[..., start:] = -gradient
            costs += np.maximum(-rewards, 0)
        self._damping = decay, limit
        self._by_output[:] = self._by_queued[:] = 0
        return costs.mean(axis=0) + _ROUNDING

    def backward(self, step: int, by_observation: np.ndarray, ended: np.ndarray | None) -> np.ndarray:
        """Return the gradient of the cost from this step on, by its actions [action, robot]. Call it in reverse order.

        Args:
            by_observation: The gradient by the observations after this step, [channel, robot].
            ended: The mask of the episodes that it ended, if any.
        """
        given = by_observation, self._by_error[step], self._none_ended if ended is None else ended, self._delays[step]
        gradients = self._by_output, self._by_queued, self._by_input
        _step_back(step, self._damping, self._jacobians[step // self._every], given, gradients)
        return self._by_input[-self._nudged.shape[1] :]


def _columns_of(records: np.ndarray, fields: tuple[str | tuple[str, int], ...]) -> np.ndarray:
    """The columns of these fields, or elements of fields, in `numbers_of`. Those of another record are passed over."""
    marked = np.zeros(1, records.dtype)
    for field in fields:
        name, index = (field, ...) if isinstance(field, str) else field
        if name in (records.dtype.names or ()):
            marked[name][:, index] = 1
    return np.flatnonzero(numbers_of(marked))


def _errors_of(task: RobotTask) -> np.ndarray:
    """The errors of the task's costs, and then the inputs of its custom rewards."""
    return np.concatenate([task.errors, task.custom.values], axis=1) if task.custom else task.errors


def _records_of(task: RobotTask) -> Records:
    robots, states, episodes, memories, _ = task.batch
    return robots, numbers_of(robots), numbers_of(memories), numbers_of(episodes), states


@kernel
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for column in range(count):
        target[column] = source[column]


@kernel
def _size(value: float) -> float:
    return max(1.0, abs(value) / _LARGE)


@kernel
def _nudge(values: np.ndarray, column: int) -> float:
    nudge = _NUDGE * _size(values[column])
    values[column] += nudge
    return nudge


@kernel
def _spread(
    own: Records, copied: Records, columns: Columns, actions: np.ndarray, nudged: np.ndarray, nudges: np.ndarray
) -> None:
    """Copy each robot: once as it is, and then once for each input, with that input nudged."""
    robots, numbers, memories, episodes, states = own
    width, size = len(nudged) // len(robots), len(columns[0]) + len(columns[1])
    slots, actuators = robots[0].commands.shape
    for index in range(len(robots)):
        used = numbers.shape[1] - (slots - 1 - robots[index].slot_mask) * actuators  # the queue ends the record
        for row in range(index * width, (index + 1) * width):
            _copy(numbers[index], copied[1][row], used)
            _copy(memories[index], copied[2][row], memories.shape[1])
            _copy(episodes[index], copied[3][row], episodes.shape[1])
            _copy(states[index], copied[4][row], states.shape[1])
            _copy(actions[index], nudged[row], nudged.shape[1])
        for place in range(width - 1):
            row = index * width + 1 + place
            if place < len(columns[0]):
                nudge = _nudge(copied[1][row], columns[0][place])
            elif place < size:
                nudge = _nudge(copied[2][row], columns[1][place - len(columns[0])])
            elif place < size + actuators:
                queue = copied[0][row].commands[: robots[index].slot_mask + 1, place - size]
                nudge = _NUDGE * _size(queue[0])
                for slot in range(len(queue)):
                    queue[slot] += nudge
            else:
                nudge = _nudge(nudged[row], place - size - actuators)
            nudges[index, place] = nudge


@kernel
def _differences(
    copied: Records,
    columns: Columns,
    observed: tuple[np.ndarray, np.ndarray],
    nudges: np.ndarray,
    outputs: np.ndarray,
    jacobians: np.ndarray,
) -> None:
    """Fill in the Jacobians [robot, input, output], after the copies have stepped."""
    robots, numbers, memories = copied[:3]
    observations, errors = observed
    width, size, actuators = len(outputs), len(columns[0]) + len(columns[1]), robots[0].commands.shape[1]
    for index in range(len(jacobians)):
        for place in range(width):
            row, output = index * width + place, outputs[place]
            for column in range(len(columns[0])):
                output[column] = numbers[row, columns[0][column]]
            for column in range(len(columns[1])):
                output[len(columns[0]) + column] = memories[row, columns[1][column]]
            robot = robots[row]
            _copy(robot.commands[(robot.steps - 1) & robot.slot_mask], output[size:], actuators)
            _copy(observations[row], output[size + actuators :], observations.shape[1])
            _copy(errors[row], output[len(output) - errors.shape[1] :], errors.shape[1])
        for place in range(1, width):
            for column in range(outputs.shape[1]):
                slope = (outputs[place, column] - outputs[0, column]) * (1 / nudges[index, place - 1])
                is_smooth = abs(slope) < _LARGEST_SLOPE * _size(outputs[0, column])
                jacobians[index, place - 1, column] = slope if is_smooth else 0.0


@kernel
def _step_back(
    step: int,
    damping: tuple[float, float],
    jacobians: np.ndarray,
    given: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    gradients: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    (decay, limit), (by_observation, by_error, ended, delays) = damping, given
    by_outputs, by_queued, by_input = gradients
    actuators, channels, errors = by_queued.shape[2], len(by_observation), by_error.shape[1]
    size = by_outputs.shape[1] - actuators - channels - errors
    for index in range(len(jacobians)):
        by_output = by_outputs[index]
        _copy(by_queued[step, index], by_output[size:], actuators)
        _copy(by_observation[:, index], by_output[size + actuators :], channels)
        if ended[index]:  # what follows belongs to the next episode
            by_output[:] = 0
            by_queued[:, index] = 0
        _copy(by_error[index], by_output[-errors:], errors)
        squares = 0.0
        for place in range(len(by_input)):
            total = np.float32(0)
            for column in range(len(by_output)):
                total += jacobians[index, place, column] * by_output[column]
            by_input[place, index] = total
            squares += float(total) ** 2
        if squares > limit**2:
            for place in range(len(by_input)):
                by_input[place, index] *= limit / math.sqrt(squares)
        for place in range(size):
            by_output[place] = decay * by_input[place, index]
        # As in `delayed`. Under a period, the Jacobian holds the newest command's share already.
        delay = max(1.0, delays[index])
        newer, older_share = step - int(delay), delay - int(delay)
        for actuator in range(actuators):
            if newer >= 0:
                by_queued[newer, index, actuator] += (1 - older_share) * by_input[size + actuator, index]
            if newer >= 1:
                by_queued[newer - 1, index, actuator] += older_share * by_input[size + actuator, index]
