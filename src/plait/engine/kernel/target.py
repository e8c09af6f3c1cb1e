"""The CPU that code is generated for."""

from __future__ import annotations

from typing import NamedTuple

_ARM = ("aarch64", "arm64")


class Target(NamedTuple):
    """`triple`, `cpu` and `features` are LLVM's names."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    has_fma: bool

    @classmethod
    def named(cls, triple: str, cpu: str, features: str) -> Target:
        present = set(features.split(","))
        vector_bytes = 64 if "+avx512f" in present else 32 if "+avx2" in present else 16
        has_fma = "+fma" in present or triple.startswith(_ARM)
        return cls(triple, cpu, features, vector_bytes, has_fma)

    @property
    def converts_float16(self) -> bool:
        """Whether it has instructions that convert between float16 and float32."""
        return "+f16c" in self.features or self.triple.startswith(_ARM)

    @property
    def vector_registers(self) -> int:
        return 32 if "+avx512f" in self.features or not self.triple.startswith("x86") else 16

    @property
    def registers_per_stream(self) -> int:
        """How many vector registers work side by side where x86 would use one.

        NEON's are half as wide as AVX2's, and twice as many. So pairs of them fit wherever AVX2's
        fit, and keep more of the CPU's pipelines busy.
        """
        return 2 if self.triple.startswith(_ARM) else 1
