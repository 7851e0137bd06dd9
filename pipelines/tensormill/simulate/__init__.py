"""The simulate pipeline: parameter sweeps through generators, which may call external engines."""

from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill.simulate.engines.contract import EngineError
    from tensormill.simulate.engines.matlab import matlab
    from tensormill.simulate.engines.octave import octave
    from tensormill.simulate.engines.programs import command, program
    from tensormill.simulate.eye.trace import eye_aberrations
    from tensormill.simulate.generators import generator
    from tensormill.simulate.parameters import read_parameters
    from tensormill.simulate.reading import Sweep, sweep
    from tensormill.simulate.samples import Sample, Samples
    from tensormill.simulate.scaling import Scaling

__all__ = [
    "EngineError", "Sample", "Samples", "Scaling", "Sweep",
    "command", "eye_aberrations", "generator", "matlab", "octave", "program", "read_parameters", "sweep",
]  # fmt: skip

__getattr__ = lazy_names(__name__)
