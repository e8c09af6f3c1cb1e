"""One use of each of PennyLane's templates for qubits, on wires from 0 to 8."""

import numpy as np
import pennylane as q
from scipy.stats import unitary_group


def values(*shape):
    return np.random.default_rng(0).uniform(0.1, 0.9, shape)


def state(wires):
    return unitary_group.rvs(2**wires, random_state=1)[0]


def energy():
    return q.dot([0.3, -0.5, 0.2], [q.X(0), q.Z(0) @ q.Z(1), q.Y(1)])


def block(weights, wires):
    q.CNOT(wires), q.RY(weights[0], wires[0]), q.RX(weights[1], wires[1])


def evolution(time, theta, wires):
    q.RX(time * theta, wires[0]), q.IsingZZ(time, wires)


def chain():
    tensors = [values(2, 2), values(2, 2, 2) - 0.4, values(2, 2)]
    return q.MPSPrep(tensors, [0, 1, 2], [3], right_canonicalize=True)


BITS, WORDS, FILLED = [[0, 1], [1, 1], [1, 0], [0, 0]], [[1], [0], [1], [1]], np.array([1, 1, 0, 0])
TEMPLATES = {
    "AQFT": lambda: q.AQFT(1, range(4)),
    "Adder": lambda: q.Adder(3, [0, 1, 2], 5, [7, 8]),
    "AllSinglesDoubles": lambda: q.AllSinglesDoubles(
        values(3), range(4), FILLED, [[0, 2], [1, 3]], [[0, 1, 2, 3]]
    ),
    "AmplitudeAmplification": lambda: q.AmplitudeAmplification(
        q.H(0) @ q.RY(0.4, 1), q.FlipSign(2, [0, 1]), 2, fixed_point=True, work_wire=8
    ),
    "AmplitudeEmbedding": lambda: q.AmplitudeEmbedding(values(3), [0, 1], pad_with=0.1),
    "AngleEmbedding": lambda: q.AngleEmbedding(values(2), range(3), "Y"),
    "ApproxTimeEvolution": lambda: q.ApproxTimeEvolution(energy(), 0.7, 2),
    "ArbitraryStatePreparation": lambda: q.ArbitraryStatePreparation(values(6), [0, 1]),
    "ArbitraryUnitary": lambda: q.ArbitraryUnitary(values(15), [1, 0]),
    "BBQRAM": lambda: q.BBQRAM([[1], [0]], [0], [1], [5, 6, 7, 8]),
    "BasicEntanglerLayers": lambda: q.BasicEntanglerLayers(values(2, 3), range(3), q.RY),
    "BasisEmbedding": lambda: q.BasisEmbedding(5, range(3)),
    "BasisRotation": lambda: q.BasisRotation(range(3), unitary_group.rvs(3, random_state=0)),
    "BlockEncode": lambda: q.BlockEncode(values(2, 2) / 2, [0, 1]),
    "CommutingEvolution": lambda: q.CommutingEvolution(q.X(0) @ q.Y(1) - q.Y(0) @ q.X(1), 0.7),
    "ControlledSequence": lambda: q.ControlledSequence(q.RX(0.3, 2), [0, 1]),
    "CosineWindow": lambda: q.CosineWindow(range(3)),
    "FABLE": lambda: q.FABLE(values(2, 2), range(3)),
    "FermionicDoubleExcitation": lambda: q.FermionicDoubleExcitation(0.4, [0, 1], [2, 3]),
    "FermionicSingleExcitation": lambda: q.FermionicSingleExcitation(0.4, [0, 1, 2]),
    "FlipSign": lambda: q.FlipSign([0, 0], [0, 1]),
    "GQSP": lambda: q.GQSP(q.RX(0.3, 1), values(3, 3), 0),
    "GateFabric": lambda: q.GateFabric(values(1, 1, 2), range(4), FILLED, include_pi=True),
    "GroverOperator": lambda: q.GroverOperator(range(3)),
    "HilbertSchmidt": lambda: q.HilbertSchmidt(q.RZ(0.3, 1), q.H(0)),
    "HybridQRAM": lambda: q.HybridQRAM(WORDS, [0, 1], [2], [4, 5, 6, 7, 8], 1),
    "IQP": lambda: q.IQP(values(2), 3, [[[0]], [[1, 2]]]),
    "IQPEmbedding": lambda: q.IQPEmbedding(values(3), range(3), 2),
    "LocalHilbertSchmidt": lambda: q.LocalHilbertSchmidt(q.CRZ(0.3, [2, 3]), q.CZ([0, 1])),
    "MERA": lambda: q.MERA(range(4), 2, block, 2, values(5, 2)),
    "MPS": lambda: q.MPS(range(4), 2, block, 2, values(3, 2)),
    "MPSPrep": chain,
    "ModExp": lambda: q.ModExp([0], [1, 2], 3, 4, [7, 8]),
    "MottonenStatePreparation": lambda: q.MottonenStatePreparation(state(2), [1, 0]),
    "MultiplexerStatePreparation": lambda: q.MultiplexerStatePreparation(state(2), [0, 1]),
    "Multiplier": lambda: q.Multiplier(3, [0, 1], 4, [7, 8]),
    "OutAdder": lambda: q.OutAdder([0], [1], [2, 3]),
    "OutMultiplier": lambda: q.OutMultiplier([0], [1], [2, 3]),
    "OutPoly": lambda: q.OutPoly(lambda x, y: x * x + y, [[0], [1]], [2, 3]),
    "ParticleConservingU1": lambda: q.ParticleConservingU1(values(1, 3, 2), range(4), FILLED),
    "ParticleConservingU2": lambda: q.ParticleConservingU2(values(1, 7), range(4), FILLED),
    "Permute": lambda: q.Permute([2, 0, 1], range(3)),
    "PhaseAdder": lambda: q.PhaseAdder(3, range(3)),
    "PrepSelPrep": lambda: q.PrepSelPrep(energy(), [2, 3]),
    "QAOAEmbedding": lambda: q.QAOAEmbedding(values(2), values(2, 6), range(3)),
    "QDrift": lambda: q.QDrift(energy(), 0.7, 4, seed=1),
    "QFT": lambda: q.QFT(range(3)),
    "QROM": lambda: q.QROM(BITS, [0, 1], [2, 3], [7, 8]),
    "QROMStatePreparation": lambda: q.QROMStatePreparation(state(2), [0, 1], [6, 7], [8]),
    "QSVT": lambda: q.qsvt(values(2, 2) / 2, [0, -1, 0, 0.5, 0, 0.5], [0, 1], "embedding"),
    "QuantumMonteCarlo": lambda: q.QuantumMonteCarlo(
        np.array([0.3, 0.7]), lambda k: 0.2 + k / 2, [0, 1], [2, 3]
    ),
    "QuantumPhaseEstimation": lambda: q.QuantumPhaseEstimation(q.RX(0.9, 0), None, [1, 2]),
    "Qubitization": lambda: q.Qubitization(energy(), [2, 3]),
    "RandomLayers": lambda: q.RandomLayers(values(2, 3), range(3)),
    "Reflection": lambda: q.Reflection(q.H(0) @ q.RY(0.4, 1), 0.7),
    "Select": lambda: q.Select([q.X(2), q.RY(0.3, 3), q.SWAP([2, 3])], [0, 1]),
    "SelectOnlyQRAM": lambda: q.SelectOnlyQRAM(WORDS, [0], [2], [1], 1),
    "SelectPauliRot": lambda: q.SelectPauliRot(values(4), [0, 1], 2, "Y"),
    "SemiAdder": lambda: q.SemiAdder([0, 1], [2, 3], [8]),
    "SimplifiedTwoDesign": lambda: q.SimplifiedTwoDesign(values(3), values(2, 2, 2), range(3)),
    "StronglyEntanglingLayers": lambda: q.StronglyEntanglingLayers(values(2, 3, 3), range(3)),
    "SumOfSlatersPrep": lambda: q.SumOfSlatersPrep(np.array([0.6, 0.8j]), range(3), (1, 6)),
    "Superposition": lambda: q.Superposition([0.6, 0.8], [[1, 1], [0, 1]], [0, 1], 8),
    "TTN": lambda: q.TTN(range(4), 2, block, 2, values(3, 2)),
    "TemporaryAND": lambda: q.TemporaryAND([0, 1, 8], (1, 0)),
    "TrotterProduct": lambda: q.TrotterProduct(energy(), 0.7, 2, 2),
    "TrotterizedQfunc": lambda: q.TrotterizedQfunc(0.7, 0.4, qfunc=evolution, wires=[0, 1]),
    "TwoLocalSwapNetwork": lambda: q.templates.TwoLocalSwapNetwork(range(3)),
    "UCCSD": lambda: q.UCCSD(values(2), range(4), [[0, 1, 2]], [[[0, 1], [2, 3]]], FILLED),
    "kUpCCGSD": lambda: q.kUpCCGSD(values(1, 6), range(4), 1, 0, FILLED),
}
