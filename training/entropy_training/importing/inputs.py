"""The actor's inputs of one step, made from the task's observation in the policy file's graph."""

import math
from functools import cache

import numpy as np

from entropy_policies.metadata import OBSERVATION
from entropy_training.graph import Graph
from entropy_training.importing.description import BODY, EULER, HEADING, MATRIX, REFERENCE, WORLD
from entropy_training.importing.wiring import ATTITUDE, REFERENCE_YAW, Input, Term, Wiring

# Each element of a rotation matrix, row by row, as a sum of products of its unit quaternion's parts.
_ELEMENTS = (
    *("+ww +xx -yy -zz", "+xy +yx -wz -zw", "+xz +zx +wy +yw"),
    *("+xy +yx +wz +zw", "+ww -xx +yy -zz", "+yz +zy -wx -xw"),
    *("+xz +zx -wy -yw", "+yz +zy +wx +xw", "+ww -xx -yy +zz"),
)
_TO_MATRIX = np.array(
    [[(f"+{a}{b}" in text) - (f"-{a}{b}" in text) for text in _ELEMENTS] for a in "wxyz" for b in "wxyz"], float
)
_TINY = 1e-20  # keeps a quotient finite where the robot points straight up or down


class StepInputs:
    def __init__(self, graph: Graph, wiring: Wiring) -> None:
        self._graph, self._wiring, self._node = graph, wiring, graph.node
        self._columns = {channel: column for column, channel in enumerate(wiring.spec.observations)}
        self._to_world = cache(self._rotation)

    def build(self, last_output: str) -> str:
        if not self._wiring.inputs:
            return OBSERVATION
        return self._node("Concat", *(self._input(each, last_output) for each in self._wiring.inputs), axis=1)

    def _input(self, given: Input, last_output: str) -> str:
        node, entry = self._node, given.entry
        if entry.constant is not None:
            rows = node("Concat", node("Shape", OBSERVATION, end=1), np.array([1]), axis=0)
            return node("Expand", np.array([entry.constant]), rows)
        if given.term is None:
            values = last_output
        elif entry.name == ATTITUDE and given.term.channels[0].name == f"{ATTITUDE}_w":
            values = self._attitude(given.term, entry.frame, entry.form)
        else:
            values = self._in_frame(given.term, frame := entry.frame or given.term.frame)
            values = node("Sub", values, self._in_frame(given.minus, frame)) if given.minus else values
        if given.order:
            values = self._pick(values, *given.order)
        if entry.clip:
            values = node("Min", node("Max", values, -np.array(entry.clip)), np.array(entry.clip))
        if entry.model_fields_set & {"scale", "offset"}:
            values = node("Add", node("Mul", values, np.array(entry.scale)), np.array(entry.offset))
        return values

    def _pick(self, values: str, *columns: int) -> str:
        return self._node("Gather", values, np.array(columns), axis=1)

    def _read(self, term: Term) -> str:
        return self._pick(OBSERVATION, *(self._columns[channel] for channel in term.channels))

    def _in_frame(self, term: Term, frame: str | None) -> str:
        node, values = self._node, self._read(term)
        if frame == term.frame:
            return values
        if term.frame != WORLD:
            values = node("MatMul", self._to_world(term.frame), node("Reshape", values, np.array([-1, 3, 1])))
        if frame != WORLD:  # a row times a rotation is the inverse rotation of that vector
            values = node("MatMul", node("Reshape", values, np.array([-1, 1, 3])), self._to_world(frame))
        return node("Flatten", values)

    def _rotation(self, frame: str | None) -> str:
        """The matrices [batch, 3, 3] from a frame to the world's. Heading and reference frames are level."""
        node, terms = self._node, self._wiring.frame_terms
        if frame == BODY:
            elements = self._matrix(self._read(terms[ATTITUDE]))
        else:
            if frame == HEADING:
                nose = self._unit(self._pick(node("Flatten", self._to_world(BODY)), 0, 3))
            else:
                yaw = self._read(terms[REFERENCE_YAW])
                nose = node("Concat", node("Cos", yaw), node("Sin", yaw), axis=1)
            about_z = np.array([[1.0, 0, 0, 0, 1, 0, 0, 0, 0], [0, -1, 0, 1, 0, 0, 0, 0, 0]])  # by the cosine and sine
            elements = node("Gemm", nose, about_z, np.eye(9)[8])
        return node("Reshape", elements, np.array([-1, 3, 3]))

    def _unit(self, vectors: str) -> str:
        return self._node("Div", vectors, self._node("Max", self._node("ReduceL2", vectors, axes=[1]), _TINY))

    def _matrix(self, quaternions: str) -> str:
        unit = self._unit(quaternions)
        left, right = (self._pick(unit, *parts) for parts in np.divmod(np.arange(16), 4))
        return self._node("MatMul", self._node("Mul", left, right), _TO_MATRIX)

    def _attitude(self, term: Term, frame: str | None, form: str | None) -> str:
        node, values = self._node, self._read(term)
        if frame == REFERENCE:  # turn it back about z by the reference's yaw
            half = node("Mul", self._read(self._wiring.frame_terms[REFERENCE_YAW]), 0.5)
            crossed = node("Mul", self._pick(values, 3, 2, 1, 0), np.array([1.0, 1, -1, -1]))
            values = node("Add", node("Mul", values, node("Cos", half)), node("Mul", crossed, node("Sin", half)))
        if form == MATRIX:
            return self._matrix(values)
        if form == EULER:  # roll, pitch and yaw about fixed axes
            matrix = self._matrix(values)
            pitch = node("Asin", node("Clip", node("Neg", self._pick(matrix, 6)), -1.0, 1.0))
            roll_and_yaw = self._arctan2(self._pick(matrix, 7, 3), self._pick(matrix, 8, 0))
            return self._pick(node("Concat", roll_and_yaw, pitch, axis=1), 0, 2, 1)
        return node("Where", node("Less", self._pick(values, 0), 0.0), node("Neg", values), values)  # so that w >= 0

    def _arctan2(self, y: str, x: str) -> str:
        node = self._node
        angle = node("Atan", node("Div", y, node("Max", node("Abs", x), _TINY)))
        half_turn = node("Where", node("Less", y, 0.0), -math.pi, math.pi)
        return node("Where", node("Less", x, 0.0), node("Sub", half_turn, angle), angle)
