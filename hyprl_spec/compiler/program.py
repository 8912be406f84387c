"""A specification compiled for selected outputs, and its execution over a batch."""

from collections.abc import Sequence

import numpy as np

from ..language.errors import SpecError
from ..language.syntax import Signal, get_operands
from ..language.traversal import walk
from . import kernel
from .assembly import assemble_circuit
from .circuit import Wire
from .kernel import Floats
from .semantics import Semantics
from .signals import EXACT_BITS, Signals

INSTRUCTIONS_PER_CHUNK = 1 << 26  # over all steps and lanes: a fraction of a second


class Program:
    """A stateless transition function on monitor states, which are arrays of rows x batch.

    The first rows are the outputs, in order. Row `step_row` is the index of the last step read.
    """

    def __init__(self, semantics: Semantics, outputs: Sequence[Wire]) -> None:
        self.input_bindings = semantics.terms.input_bindings
        self._input_rows_by_signal = [
            (binding.signal.trace.name, binding.signal.name, binding.rows)
            for binding in self.input_bindings
        ]
        self._has_text_input = any(binding.is_text for binding in self.input_bindings)
        self.input_row_count = semantics.circuit.input_count
        self.step_row = len(outputs)
        self._source_nodes = semantics.terms.source_nodes
        self._assembly = assemble_circuit(semantics.circuit, [*outputs, semantics.circuit.step])

    def start(self, batch_size: int) -> Floats:
        """Return the monitor state before step 0."""
        return self._assembly.initial_state.repeat(batch_size, axis=1)

    def get_chunk_length(self, batch_size: int) -> int:
        """Return the number of steps per `run` call that keeps progress reports frequent."""
        return max(1, INSTRUCTIONS_PER_CHUNK // (batch_size * len(self._assembly.code)))

    def gather(self, signals: Signals, batch_size: int) -> Floats:
        """Return `signals` as an array of input rows x `batch_size`."""
        inputs = np.empty((self.input_row_count, batch_size))
        if self.input_bindings and not self._gather_numbers(
            signals, inputs[: self.input_bindings[-1].rows.stop]
        ):
            for (
                binding
            ) in self.input_bindings:  # slower, but supports text and reports an invalid signal
                inputs[binding.rows] = binding.read_values(signals, batch_size)
        return inputs

    def _gather_numbers(self, signals: Signals, inputs: Floats) -> bool:
        if self._has_text_input:
            return False
        batch_size, may_be_rounded = inputs.shape[1], False
        try:
            for trace, name, rows in self._input_rows_by_signal:
                values, width = signals[trace][name], rows.stop - rows.start
                if not isinstance(values, np.ndarray) or values.dtype.kind not in "bf":
                    values, may_be_rounded = np.asarray(values), True
                    if values.dtype.kind not in "biuf":
                        return False
                if values.shape != ((batch_size, width) if width > 1 else (batch_size,)):
                    values = values.reshape(len(values), width)
                    if len(values) != batch_size:
                        return False
                inputs[rows] = values.T
        except (KeyError, TypeError, ValueError):
            return False
        return not (may_be_rounded and kernel.any_magnitude_reaches(inputs, 2.0**EXACT_BITS))

    def run(self, state: Floats, inputs: Floats) -> Floats:
        """Return `state` advanced through `inputs`, which is steps x input rows x batch."""
        assembly = self._assembly
        state, nan_instruction, batch_index = kernel.run_instructions(
            assembly.code,
            assembly.constants,
            assembly.slot_count,
            np.ascontiguousarray(state),
            inputs,
        )
        if nan_instruction >= 0:
            location = f"step {state[self.step_row, batch_index] + 1:.0f}"
            raise self._make_undefined_value_error(
                assembly.origins[nan_instruction], location, batch_index
            )
        return state

    def _make_undefined_value_error(
        self, wire: Wire, location: str, batch_index: int
    ) -> "UndefinedValueError":
        node = self._source_nodes[wire]
        signals = [
            descendant for descendant in walk(node, get_operands) if isinstance(descendant, Signal)
        ]
        agents = ", ".join(dict.fromkeys(f"'{signal.trace.name}'" for signal in signals))
        if agents:
            location += f" of agent {agents}"
        if isinstance(node, Signal):
            message = f"signal '{node.name}' is NaN at {location}. Give it a value at every step."
        elif wire.gate == kernel.DIVIDE:
            message = f"division by zero at {location}. Guard the divisor, as in max(d, 1e-9)."
        elif wire.gate in (kernel.SQRT, kernel.POWER):
            message = (
                f"this root or power is undefined at {location}. Guard it, as in max(x, 1e-9)."
            )
        else:
            message = f"infinite values make this undefined (NaN) at {location}. Keep them finite."
        error = UndefinedValueError(message, node.span)
        error.batch_index = batch_index
        return error


class UndefinedValueError(SpecError):
    """A NaN or a division by zero in the batch element at `batch_index`."""

    batch_index = 0
