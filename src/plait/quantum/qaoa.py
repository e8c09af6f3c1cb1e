"""Layers, costs and mixers of the quantum approximate optimisation algorithm.

A graph is a list of edges, or anything with `nodes` and `edges`, such as NetworkX's. Its nodes are
the wires. The function for a problem returns its cost Hamiltonian and a mixer that suits it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

from plait.engine.base.errors import ArgumentError
from plait.engine.base.namespaces import lazy_attributes
from plait.quantum._operators.arithmetic import Hamiltonian, Prod
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import PAULI_GATES
from plait.quantum._operators.recording import adopted, retract, stop_recording
from plait.quantum.templates._evolution import ApproxTimeEvolution, pauli_terms

__all__ = [
    "bit_driver",
    "bit_flip_mixer",
    "cost_layer",
    "edge_driver",
    "max_clique",
    "max_independent_set",
    "maxcut",
    "min_vertex_cover",
    "mixer_layer",
    "x_mixer",
    "xy_mixer",
]
__getattr__ = lazy_attributes(__name__)

_Term = tuple[float, str, Sequence[Any]]  # A coefficient, a Pauli word and its wires.
_COLOURINGS = ("00", "01", "10", "11")
_PENALTY = 3  # For a broken constraint. It outweighs the 2 that one more node gains.


def cost_layer(gamma: Any, hamiltonian: Operator) -> Operator:
    """`exp(-i gamma H)` for a Hamiltonian of Z and the identity."""
    layer = ApproxTimeEvolution(hamiltonian := adopted(hamiltonian), gamma, 1)
    if any(set(word.values()) != {"Z"} for _, word in pauli_terms(hamiltonian)):
        retract([layer])
        raise ArgumentError("a cost Hamiltonian must be diagonal.", "Use mixer_layer for others.")
    return layer


def mixer_layer(alpha: Any, hamiltonian: Operator) -> Operator:
    """`exp(-i alpha H)`, term by term."""
    return ApproxTimeEvolution(hamiltonian, alpha, 1)


class _Graph(NamedTuple):
    nodes: list[Any]
    edges: list[tuple[Any, Any]]

    @classmethod
    def of(cls, graph: Any) -> _Graph:
        if hasattr(graph, "edge_list"):  # rustworkx numbers its nodes, and holds the labels.
            return cls(graph.nodes(), [(graph[a], graph[b]) for a, b in sorted(graph.edge_list())])
        edges = [tuple(edge) for edge in getattr(graph, "edges", graph)]
        if any(len(edge) != 2 for edge in edges):
            raise ArgumentError("an edge is a pair of nodes.", "Put weights into a Hamiltonian.")
        mentioned = dict.fromkeys(node for edge in edges for node in edge)
        return cls(list(getattr(graph, "nodes", mentioned)), edges)

    def neighbours(self, node: Any) -> list[Any]:
        return [b if a == node else a for a, b in self.edges if node in (a, b)]

    def complement(self) -> _Graph:
        present = set(map(frozenset, self.edges))
        missing = [pair for pair in combinations(self.nodes, 2) if frozenset(pair) not in present]
        return _Graph(self.nodes, missing)


def _hamiltonian(terms: Sequence[_Term]) -> Hamiltonian:
    """A value, which a circuit that is being recorded does not apply."""
    with stop_recording():
        factors = [
            [PAULI_GATES[letter]([wire]) for letter, wire in zip(word, wires, strict=True)]
            for _, word, wires in terms
        ]
        operators = [own[0] if len(own) == 1 else Prod(*own) for own in factors]
        return Hamiltonian([float(term[0]) for term in terms], operators)


def _sign(bit: int) -> int:
    if bit not in (0, 1):
        raise ArgumentError(f"b is 0 or 1, not {bit!r}.")
    return 1 - 2 * bit


def x_mixer(wires: Iterable[Any]) -> Hamiltonian:
    """The sum of X on each wire."""
    return _hamiltonian([(1, "X", [wire]) for wire in wires])


def xy_mixer(graph: Any) -> Hamiltonian:
    """The sum of `(XX + YY) / 2` on each edge, which keeps the number of ones."""
    return _hamiltonian([(0.5, w, edge) for edge in _Graph.of(graph).edges for w in ("XX", "YY")])


def bit_flip_mixer(graph: Any, b: int) -> Hamiltonian:
    """The sum of X on each node, where all of its neighbours have the bit `b`."""
    graph, sign, terms = _Graph.of(graph), _sign(b), []
    for node in graph.nodes:
        near = graph.neighbours(node)
        for choice in product((False, True), repeat=len(near)):
            read = [wire for wire, is_read in zip(near, choice, strict=True) if is_read]
            terms.append((sign ** len(read) / 2 ** len(near), "X" + "Z" * len(read), [node, *read]))
    return _hamiltonian(terms)


def _bit_terms(wires: Iterable[Any], b: int) -> list[_Term]:
    return [(-_sign(b), "Z", [wire]) for wire in wires]


def bit_driver(wires: Iterable[Any], b: int) -> Hamiltonian:
    """A cost that is lower by 2 for each wire that has the bit `b`."""
    return _hamiltonian(_bit_terms(wires, b))


def _edge_terms(graph: _Graph, reward: Sequence[str], scale: float = 1) -> list[_Term]:
    if not set(reward) <= set(_COLOURINGS) or ("01" in reward) != ("10" in reward):
        raise ArgumentError(
            f"reward holds some of {_COLOURINGS}, with both or neither of '01' and '10', "
            f"not {reward}."
        )
    if len(set(reward)) in (0, 4):
        return [(1, "I", [node]) for node in graph.nodes]
    zeros, mixed, _, ones = (-scale * (colouring in reward) for colouring in _COLOURINGS)
    coupling, field = (zeros + ones - 2 * mixed) / 4, (zeros - ones) / 4
    return [
        term
        for a, b in graph.edges
        for term in [(coupling, "ZZ", [a, b]), (field, "Z", [a]), (field, "Z", [b])]
        if term[0]
    ]


def edge_driver(graph: Any, reward: Sequence[str]) -> Hamiltonian:
    """A cost that is lower by 1 for each edge whose two bits are in `reward`, such as `["11"]`."""
    return _hamiltonian(_edge_terms(_Graph.of(graph), reward))


def maxcut(graph: Any) -> tuple[Hamiltonian, Hamiltonian]:
    """The cost is minus the number of edges whose ends differ.

    Example:
        >>> import plait.quantum as qml
        >>> cost, mixer = qml.qaoa.maxcut([(0, 1), (1, 2)])
        >>> pnp.diag(qml.matrix(cost)).tolist()
        [0.0, -1.0, -2.0, -1.0, -1.0, -2.0, -1.0, 0.0]
    """
    graph = _Graph.of(graph)
    offsets = [(-0.5, "II", edge) for edge in graph.edges]
    return _hamiltonian([*_edge_terms(graph, ["01", "10"]), *offsets]), x_mixer(graph.nodes)


def _most_nodes(graph: _Graph, bit: int, constrained: bool) -> tuple[Hamiltonian, Hamiltonian]:
    """As many nodes as can be have `bit`, but no two neighbours."""
    gains = _bit_terms(graph.nodes, bit)
    if constrained:
        return _hamiltonian(gains), bit_flip_mixer(graph, 1 - bit)
    allowed = [colouring for colouring in _COLOURINGS if colouring != str(bit) * 2]
    return _hamiltonian(_edge_terms(graph, allowed, _PENALTY) + gains), x_mixer(graph.nodes)


def max_independent_set(graph: Any, constrained: bool = True) -> tuple[Hamiltonian, Hamiltonian]:
    """Ones mark the set. If `constrained`, the mixer keeps it independent; else a penalty does."""
    return _most_nodes(_Graph.of(graph), 1, constrained)


def min_vertex_cover(graph: Any, constrained: bool = True) -> tuple[Hamiltonian, Hamiltonian]:
    """Ones mark the cover. If `constrained`, the mixer keeps it a cover; else a penalty does."""
    return _most_nodes(_Graph.of(graph), 0, constrained)


def max_clique(graph: Any, constrained: bool = True) -> tuple[Hamiltonian, Hamiltonian]:
    """Ones mark the clique. If `constrained`, the mixer keeps it a clique; else a penalty does."""
    return _most_nodes(_Graph.of(graph).complement(), 1, constrained)
