"""Routines built on the basic array functions."""

from plait.numpy._routines.einsum import einsum, einsum_path

__all__ = ["einsum", "einsum_path"]
