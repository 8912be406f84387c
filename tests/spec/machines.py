"""Run a reward machine over a sequence of steps."""


def run_machine(machine, signals_by_step, state, termination_step=None):
    """Return the output after each step, from `state`. The env ends at `termination_step`."""
    outputs = []
    for step, signals in enumerate(signals_by_step):
        state = machine.step(state, signals, step == termination_step)
        outputs.append(machine.status(state))
    return outputs
