"""A finished sweep, as tables by dataset and as each network's features and targets."""

import math
import os
from typing import Any

import numpy as np

import tensormill
from tensormill import Refused
from tensormill.simulate.parameters import ROLES, SAMPLE_COLUMN
from tensormill.simulate.points import Floats
from tensormill.simulate.scaling import Scaling
from tensormill.tables import folded
from tensormill.toolkit import Dataset, nearest


class Sweep(Dataset):
    """What `open_dataset` gives. `network` may be left out where the parameter file has only one."""

    @property
    def networks(self) -> list[str]:
        """The names of the networks for which the parameter file gives roles."""
        return list(self.info["parameters"][0]["roles"])

    def tables(self) -> dict[str, Any]:
        """An Arrow table for each dataset, with `sample_idx` first."""
        return {name: self.table([SAMPLE_COLUMN, *columns]) for name, columns in self.info["datasets"].items()}

    def names(self, role: str, network: str | None = None) -> list[str]:
        """The columns with a role, in file order."""
        if role not in ROLES:
            raise Refused(f'there is no role "{role}"; {nearest(role, ROLES)}')
        network = self._network(network)
        return [parameter["name"] for parameter in self.info["parameters"] if parameter["roles"][network] == role]

    def features(self, network: str | None = None, scaling: str | Scaling | None = None) -> Floats:
        """[rows, features]. A scaling that is given by name is taken from these rows."""
        return self._matrix(self.names("feature", network), scaling)

    def targets(self, network: str | None = None, scaling: str | Scaling | None = None) -> Floats:
        """[rows, targets]."""
        return self._matrix(self.names("target", network), scaling)

    def weights(self, network: str | None = None) -> Floats:
        """[targets]: each one's weight in the loss."""
        network = self._network(network)
        weights = {one["name"]: one["weights"][network] for one in self.info["parameters"] if network in one["weights"]}
        return np.repeat(np.array([*weights.values()], np.float64), self._widths(list(weights)))

    def _widths(self, names: list[str]) -> list[int]:
        """How many columns of a matrix each field takes."""
        shapes = {name: field.shape for name, field in self.pick(names).schema.items()}
        for name, shape in shapes.items():
            if None in shape:
                raise Refused(
                    f'"{name}" varies in shape, so it fits no matrix. Give it the role "ignore" and read it with '
                    "batches(), or give its generator a fixed shape."
                )
        return [math.prod(size or 0 for size in shape) for shape in shapes.values()]

    def _network(self, name: str | None) -> str:
        found = [one for one in self.networks if name is None or folded(one) == folded(name)]
        if len(found) != 1:
            problem = "say which network" if name is None else f'there is no network "{name}"'
            raise Refused(f"{problem} (a role_NET column of the parameter file); {nearest(name or '', self.networks)}")
        return found[0]

    def _matrix(self, names: list[str], scaling: str | Scaling | None) -> Floats:
        widths = dict(zip(names, self._widths(names), strict=True))
        values, start = np.empty((len(self), sum(widths.values()))), 0
        for chunk in self.pick(names).chunks() if names else ():
            columns = chunk[:]
            values[start : start + len(chunk)] = np.hstack([columns[name].reshape(-1, widths[name]) for name in names])
            start += len(chunk)
        if scaling is None:
            return values
        return (scaling if isinstance(scaling, Scaling) else Scaling.fit(values, scaling)).apply(values)


def sweep(out_dir: str | os.PathLike[str], client: Any = None, **settings: Any) -> dict[str, Any]:
    """Build what is missing of a sweep, and return an Arrow table for each dataset. With no settings, only load it."""
    if settings:
        tensormill.build("simulate", out_dir, client, **settings)
    dataset = tensormill.open_dataset(out_dir)
    if not isinstance(dataset, Sweep):
        raise Refused(f"{out_dir} was not built by the simulate pipeline. Use tensormill.open_dataset.")
    return dataset.tables()
