"""A few hundred states from which the network is interpolated while it trains.

There is one sheet of nodes for first visits and one for later visits, evenly spaced in the logs
of the two counts. Training then costs the same network evaluations for any number of choices,
and the surface's roughness can be read off the nodes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from behaviour.task import Beliefs, State

SPACING = 0.25
ORDER = 2


@dataclass(frozen=True)
class Lattice:
    """`origin` (log counts) and `shape` are (2, 2): later or first visit, by attended or not."""

    origin: np.ndarray
    shape: np.ndarray

    @classmethod
    def covering(cls, beliefs: Beliefs, subset: np.ndarray) -> "Lattice":
        columns = [
            np.array(np.broadcast_arrays(state.n_attended, state.n_unattended, state.first_visit))
            for state in beliefs
        ]
        points = np.hstack([each[..., subset].reshape(3, -1) for each in columns])
        logs = np.log(points[:2])
        sheets = [logs[:, points[2] == visit] for visit in (0, 1)]
        sheets = [sheet if sheet.size else logs for sheet in sheets]
        low = np.array([sheet.min(axis=1) for sheet in sheets])
        high = np.array([sheet.max(axis=1) for sheet in sheets])
        return cls(low, np.maximum(np.ceil((high - low) / SPACING).astype(int) + 1, ORDER + 1))

    @cached_property
    def nodes(self) -> State:
        """Counts and visit of every node; the network does not see the means."""
        indices = [np.indices(shape).reshape(2, -1) for shape in self.shape]
        visit = np.repeat([0, 1], self.shape.prod(axis=1))
        n_attended, n_unattended = np.exp(self.origin[visit].T + SPACING * np.hstack(indices))
        unseen = np.full(len(visit), np.nan)
        return State(n_attended, n_unattended, unseen, unseen, visit.astype(float))

    def interpolate(self, at_nodes: np.ndarray, state: State) -> np.ndarray:
        corner, stride, down, across = self._locate(state)
        near, far = at_nodes[corner], at_nodes[corner + stride]
        near += across * (at_nodes[corner + 1] - near)
        far += across * (at_nodes[corner + stride + 1] - far)
        return near + down * (far - near)

    def matrix(self, state: State, subset: np.ndarray) -> sparse.csr_array:
        """`interpolate` as a matrix (options times chosen choices, nodes)."""
        located = np.broadcast_arrays(*self._locate(state))
        corner, stride, down, across = (each[..., subset].ravel() for each in located)
        columns = np.stack([corner, corner + 1, corner + stride, corner + stride + 1], axis=1)
        up, back = 1 - down, 1 - across
        shares = np.stack([up * back, up * across, down * back, down * across], axis=1)
        starts = np.arange(0, shares.size + 1, 4)
        return sparse.csr_array(
            (shares.ravel().astype(np.float32), columns.ravel(), starts),
            shape=(len(corner), len(self.nodes.first_visit)),
        )

    def roughness(self) -> np.ndarray:
        """R, such that vᵀRv approximates the thin-plate bending energy of a surface v."""
        return sparse.block_diag([_bending(*shape) for shape in self.shape]).toarray()

    def _locate(self, state: State) -> tuple[np.ndarray, ...]:
        """Each state's cell and its place there. Beyond the edge, the last cell is extended."""
        visit = state.first_visit.astype(int)
        cells, places = [], []
        for axis, count in enumerate((state.n_attended, state.n_unattended)):
            position = (np.log(count) - self.origin[visit, axis]) / SPACING
            cells.append(np.clip(position.astype(int), 0, self.shape[visit, axis] - 2))
            places.append(position - cells[-1])
        stride = self.shape[visit, 1]
        return visit * self.shape[0].prod() + cells[0] * stride + cells[1], stride, *places


def _bending(rows: int, columns: int) -> np.ndarray:
    def squared_difference(size: int, order: int) -> np.ndarray:
        difference = np.diff(np.eye(size), order, axis=0)
        return difference.T @ difference

    import math

    terms = (
        math.comb(ORDER, order)
        * np.kron(squared_difference(rows, order), squared_difference(columns, ORDER - order))
        for order in range(ORDER + 1)
    )
    return sum(terms) / SPACING ** (2 * ORDER - 2)
