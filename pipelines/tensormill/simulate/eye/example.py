"""The generator behind `--generators eye`."""

from collections.abc import Sequence

from tensormill import Refused
from tensormill.simulate.eye.prescription import INPUTS
from tensormill.simulate.eye.trace import eye_aberrations
from tensormill.simulate.eye.zernike import TERMS
from tensormill.simulate.generators import generator
from tensormill.simulate.parameters import Parameter
from tensormill.simulate.points import Floats
from tensormill.simulate.samples import Sample
from tensormill.toolkit import nearest

_OUTPUTS = {f"AberrationZ{place + 1}": place for place in range(len(TERMS))}
_MODELLED = {"eye": list(INPUTS), "aberration": list(_OUTPUTS)}


@generator("aberration", depends="eye")
def aberration(sample: Sample) -> Floats:
    return eye_aberrations(dict(sample))[[_OUTPUTS[column.name] for column in sample.columns]]


def check_columns(parameters: Sequence[Parameter]) -> None:
    """A column that the model would ignore must not look as if it had an effect."""
    for parameter in parameters:
        known = _MODELLED.get(parameter.dataset)
        if known is not None and parameter.name not in known:
            raise Refused(
                f'--parameters, line {parameter.line}: the eye example does not model "{parameter.name}". '
                f"Remove it, or write a generator of your own; {nearest(parameter.name, known)}"
            )
    if len({"LensD", "LensV"} & {parameter.name for parameter in parameters if parameter.dataset == "eye"}) == 1:
        raise Refused("--parameters: the eye example takes LensD and LensV together. Give both or neither.")
