"""Running a policy step after step, on fixed buffers: fill in `observations`, call `run`, and read `outputs`."""

from typing import TYPE_CHECKING

import numpy as np

from entropy_policies.metadata import ACTION, CHUNK, NEXT_STATE, NOISE, OBSERVATION, STATE, Playback

if TYPE_CHECKING:
    import onnxruntime


class BoundPolicy:
    """One inference a step. It carries a recurrent policy's state from each inference to the next."""

    planned = True  # whether the last `run` ran the graph

    def __init__(
        self, session: "onnxruntime.InferenceSession", inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray]
    ) -> None:
        from onnxruntime import OrtValue

        self.observations, self.outputs, self._inputs = inputs[OBSERVATION], outputs, inputs
        self._state = inputs.get(STATE)
        self._session, self._binding = session, session.io_binding()
        for name, values in inputs.items():
            self._binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(values))
        for name, values in outputs.items():
            self._binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(values))

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)
        if self._state is not None:
            self._state[:] = self.outputs[NEXT_STATE]
            if not (finite := np.isfinite(self._state)).all():  # it would spoil every later action of that robot
                self._state[~finite.reshape(len(finite), -1).all(axis=1)] = 0

    def reset(self, which: np.ndarray | None = None) -> None:
        """Begin a new episode, for the robots of this boolean mask or for all."""
        if self._state is not None:
            self._state[... if which is None else which] = 0

    def drop_chunk(self) -> None:
        """Plan afresh at the next step, as when periods have passed without one."""

    def with_graph(self, session: "onnxruntime.InferenceSession") -> "BoundPolicy":
        """An actor on the same buffers, whose graph gives only some of the outputs."""
        return BoundPolicy(
            session, self._inputs, {port.name: self.outputs[port.name] for port in session.get_outputs()}
        )


class ChunkPlayer(BoundPolicy):
    """Draws a sampler's noise, and plays chunks of actions. Signals stay those of the chunk's first step.

    The next chunk is planned within the step that needs it, from that step's observation, so there is no gap.
    Every episode has the same noise, so that one can be replayed.
    """

    def __init__(
        self,
        session: "onnxruntime.InferenceSession",
        inputs: dict[str, np.ndarray],
        outputs: dict[str, np.ndarray],
        playback: Playback,
        seed: int,
    ) -> None:
        super().__init__(session, inputs, outputs)
        self._noise, self._seed, self._play = inputs.get(NOISE), seed, playback.play
        self._chunk = outputs.get(CHUNK, outputs[ACTION][:, None])
        self._fading = self._chunk[:, : playback.blend]
        self._old_shares = np.linspace(1, 0, playback.blend + 2)[1:-1].reshape(-1, *[1] * (self._chunk.ndim - 2))
        self.reset()

    def run(self) -> None:
        self.planned = self._played >= self._play
        if self.planned:
            self._plan()
        self.outputs[ACTION][:] = self._chunk[:, self._played]
        self._played += 1

    def reset(self, which: np.ndarray | None = None) -> None:
        """The robots share their noise and the timing of their chunks, so a mask clears only recurrent state."""
        super().reset(which)
        if which is None:
            self._random = np.random.default_rng(self._seed)
            self.drop_chunk()

    def drop_chunk(self) -> None:
        self._played = self._play
        self._chunk.fill(np.nan)

    def _plan(self) -> None:
        planned = self._chunk[:, self._play : self._play + len(self._old_shares)].copy()
        if self._noise is not None:
            self._random.standard_normal(dtype=np.float32, out=self._noise)
        super().run()
        self._played = 0
        if planned.size:
            # A chunk that was dropped, or was not finite, must leave no trace.
            self._fading += np.nan_to_num(self._old_shares * (planned - self._fading), nan=0, posinf=0, neginf=0)
