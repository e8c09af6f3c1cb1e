"""Operators that stand for whole parts of a circuit. `plait.quantum` has the same names."""

from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.quantum.templates._chemistry import (
    UCCSD,
    AllSinglesDoubles,
    FermionicDoubleExcitation,
    FermionicSingleExcitation,
)
from plait.quantum.templates._embeddings import (
    AmplitudeEmbedding,
    AngleEmbedding,
    BasisEmbedding,
    IQPEmbedding,
    MottonenStatePreparation,
    QAOAEmbedding,
)
from plait.quantum.templates._evolution import (
    ApproxTimeEvolution,
    CommutingEvolution,
    TrotterProduct,
)
from plait.quantum.templates._layers import (
    BasicEntanglerLayers,
    SimplifiedTwoDesign,
    StronglyEntanglingLayers,
    layer,
)
from plait.quantum.templates._subroutines import (
    QFT,
    ControlledSequence,
    FlipSign,
    GroverOperator,
    Permute,
    QuantumPhaseEstimation,
)

__all__ = [
    "QFT",
    "UCCSD",
    "AllSinglesDoubles",
    "AmplitudeEmbedding",
    "AngleEmbedding",
    "ApproxTimeEvolution",
    "BasicEntanglerLayers",
    "BasisEmbedding",
    "CommutingEvolution",
    "ControlledSequence",
    "FermionicDoubleExcitation",
    "FermionicSingleExcitation",
    "FlipSign",
    "GroverOperator",
    "IQPEmbedding",
    "MottonenStatePreparation",
    "Permute",
    "QAOAEmbedding",
    "QuantumPhaseEstimation",
    "SimplifiedTwoDesign",
    "StronglyEntanglingLayers",
    "TrotterProduct",
    "layer",
]
__getattr__ = _lazy_attributes(__name__)
