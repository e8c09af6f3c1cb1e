"""Convolutions, as one matrix product of the input's windows with the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.core.widening import widened
from plait.engine.ir import Dim
from plait.engine.ir.kinds import is_half
from plait.engine.ir.sizes import divide_exactly, product
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.shapes import inverse_order, move_axis, permute, reshape
from plait.lax._products import dot_general
from plait.lax._windows import padded_windows, positive_steps
from plait.numpy._promotion import promote_dtypes, to_array


class ConvDimensionNumbers(NamedTuple):
    """The axes (batch, feature, ...) of input and result, and the kernel's (out, in, ...)."""

    lhs_spec: Sequence[int]
    rhs_spec: Sequence[int]
    out_spec: Sequence[int]


def conv_dimension_numbers(
    lhs_shape: Sequence[Any], rhs_shape: Sequence[Any], dimension_numbers: Any
) -> ConvDimensionNumbers:
    """The axes that layouts such as `("NHWC", "HWIO", "NHWC")` name. `None` is NCHW and OIHW."""
    rank = len(lhs_shape)
    if rank != len(rhs_shape) or rank < 2:
        raise ShapeError(
            f"cannot convolve the shapes {tuple(lhs_shape)} and {tuple(rhs_shape)}.",
            "Both need the same spatial axes, and two more: batch and feature, or out and in.",
        )
    specs: list[Any] = [range(rank)] * 3 if dimension_numbers is None else list(dimension_numbers)
    if len(specs) == 3 and all(isinstance(spec, str) for spec in specs):
        spatial = "".join(letter for letter in specs[1] if letter not in "OI")
        pairs = zip(specs, ["NC", "OI", "NC"], strict=True)
        specs = [[spec.find(letter) for letter in first + spatial] for spec, first in pairs]
    if len(specs) != 3 or any(sorted(spec) != list(range(rank)) for spec in specs):
        raise ArgumentError(
            f"dimension_numbers {dimension_numbers} do not fit arrays with {rank} axes.",
            "Give three layouts, such as ('NHWC', 'HWIO', 'NHWC').",
        )
    return ConvDimensionNumbers(*map(tuple, specs))


def _grouped(x: Array, axis: int, groups: int) -> Array:
    """`x` with `axis` cut into `groups`, which become a new first axis."""
    shape = x.type.shape
    each: Dim | None = shape[axis] if groups == 1 else divide_exactly(shape[axis], groups)
    if groups < 1 or each is None:
        raise ShapeError(f"cannot divide an axis of size {shape[axis]} into {groups} groups.")
    return move_axis(reshape(x, (*shape[:axis], groups, each, *shape[axis + 1 :])), axis, 0)


def _patches(x: Array, spec: Sequence[int], sizes: Sequence[Dim], *placement: Any) -> Array:
    """The windows of a convolution's input, with the axes (batch, *spatial, *window, feature)."""
    ordered = permute(x, [spec[0], *spec[2:], spec[1]])
    patches = padded_windows(ordered, False, 1, sizes, *placement)
    return move_axis(patches, x.ndim - 1, patches.ndim - 1)


def conv_general_dilated(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: Any,
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """Slide the kernel `rhs` over `lhs`, without flipping it, along any number of axes.

    Example:
        >>> signal, kernel = pnp.arange(4.0).reshape(1, 1, 4), pnp.array([[[-1.0, 2.0]]])
        >>> lax.conv_general_dilated(signal, kernel, (1,), "SAME").tolist()
        [[[2.0, 3.0, 4.0, -3.0]]]
    """
    x, kernel = promote_dtypes(lhs, rhs)
    if is_half(x.dtype):  # Before the windows repeat each element, and its gradient is summed.
        result = x.dtype if preferred_element_type is None else preferred_element_type
        x, kernel, preferred_element_type = widened(x), widened(kernel), result
    specs = conv_dimension_numbers(x.type.shape, kernel.type.shape, dimension_numbers)
    if feature_group_count != 1 and batch_group_count != 1:
        raise ArgumentError("only one of feature_group_count and batch_group_count may exceed 1.")
    if isinstance(padding, str) and lhs_dilation is not None and set(lhs_dilation) - {1}:
        raise ArgumentError(
            f"padding={padding!r} has no meaning with lhs_dilation.",
            "Give pairs (before, after), or use conv_transpose.",
        )
    count, groups = x.ndim - 2, feature_group_count * batch_group_count
    features = x.type.shape[specs.lhs_spec[1]]
    expected = kernel.type.shape[specs.rhs_spec[1]] * feature_group_count
    if not may_agree((features,), (expected,)):
        raise ShapeError(
            f"cannot convolve {x.type} with {kernel.type}: the input has {features} features, but "
            f"the kernel takes {expected}.",
            "Check dimension_numbers, whose default is ('NCHW', 'OIHW', 'NCHW').",
        )
    kernel = permute(kernel, [*specs.rhs_spec[2:], specs.rhs_spec[1], specs.rhs_spec[0]])
    placement = window_strides, padding, (lhs_dilation, rhs_dilation)
    patches = _patches(x, specs.lhs_spec, kernel.type.shape[:count], *placement)
    patches = conform(patches, (*patches.type.shape[:-1], expected), "cannot convolve")
    if groups == 1:
        summed = range(count + 1, patches.ndim), range(count + 1)
        out = dot_general(patches, kernel, (summed, ([], [])), None, preferred_element_type)
        return _laid_out(out, count, specs.out_spec)
    patches = _grouped(patches, 0 if batch_group_count != 1 else patches.ndim - 1, groups)
    summed = range(count + 2, patches.ndim), range(1, count + 2)
    kernels = _grouped(kernel, count + 1, groups)
    out = dot_general(patches, kernels, (summed, ([0], [0])), None, preferred_element_type)
    out = move_axis(out, 0, count + 1)
    return _laid_out(out, count, specs.out_spec)


def _laid_out(x: Array, count: int, spec: Sequence[int]) -> Array:
    """From (batch, *spatial, *features) to the layout `spec`, with the features merged."""
    shape = x.type.shape
    merged = reshape(x, (*shape[: count + 1], product(shape[count + 1 :])))
    return permute(move_axis(merged, count + 1, 1), inverse_order(spec))


def conv(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: Any,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """`conv_general_dilated` without dilation, for the layouts NCHW and OIHW."""
    return conv_general_dilated(
        lhs, rhs, window_strides, padding, preferred_element_type=preferred_element_type
    )


def conv_with_general_padding(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: Any,
    lhs_dilation: Sequence[int] | None,
    rhs_dilation: Sequence[int] | None,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """`conv_general_dilated` for the layouts NCHW and OIHW."""
    placement = window_strides, padding, lhs_dilation, rhs_dilation
    return conv_general_dilated(lhs, rhs, *placement, preferred_element_type=preferred_element_type)


def _transposed_border(span: int, stride: int, padding: Any) -> tuple[int, int]:
    """The padding under which the result is as large as the input of the forward convolution."""
    if padding == "SAME":
        total = span + stride - 2
        before = span - 1 if stride >= span else -(-total // 2)
        return before, total - before
    if padding == "VALID":
        return span - 1, max(span, stride) - 1
    if isinstance(padding, str):
        raise ArgumentError(f"padding must be 'VALID', 'SAME' or pairs, not {padding!r}.")
    return span - 1 - padding[0], span - 1 - padding[1]


def conv_transpose(
    lhs: Any,
    rhs: Any,
    strides: Sequence[int],
    padding: Any,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    transpose_kernel: bool = False,
    precision: Any = None,
    preferred_element_type: Any = None,
    use_consistent_padding: bool = False,
) -> Array:
    """A convolution of `lhs` spread out by `strides`. The default layouts are NHWC and HWIO."""
    x, kernel = to_array(lhs), to_array(rhs)
    if dimension_numbers is None:
        last, middle = x.ndim - 1, range(1, x.ndim - 1)
        images = (0, last, *middle)
        dimension_numbers = images, (last, last - 1, *range(last - 1)), images
    specs = conv_dimension_numbers(x.type.shape, kernel.type.shape, dimension_numbers)
    spatial = specs.rhs_spec[2:]
    strides = positive_steps(strides, len(spatial), "strides")
    if isinstance(padding, str) or use_consistent_padding:
        gaps = positive_steps(rhs_dilation, len(spatial), "rhs_dilation")
        spans = [
            (kernel.shape[axis] - 1) * gap + 1 for axis, gap in zip(spatial, gaps, strict=True)
        ]
        each = [padding.upper()] * len(spans) if isinstance(padding, str) else padding
        padding = list(map(_transposed_border, spans, strides, each))
    if transpose_kernel:
        kernel = pnp.swapaxes(pnp.flip(kernel, tuple(spatial)), *specs.rhs_spec[:2])
    placement = (1,) * len(spatial), padding, strides, rhs_dilation, specs
    return conv_general_dilated(
        x, kernel, *placement, preferred_element_type=preferred_element_type
    )


def conv_general_dilated_patches(
    lhs: Any,
    filter_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: Any,
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """The windows that a convolution would see, each flattened into the axis of features."""
    x, sizes = to_array(lhs), as_shape(filter_shape)
    specs = conv_dimension_numbers(x.type.shape, (1, 1, *sizes), dimension_numbers)
    patches = _patches(
        x, specs.lhs_spec, sizes, window_strides, padding, (lhs_dilation, rhs_dilation)
    )
    out = _laid_out(
        move_axis(patches, patches.ndim - 1, len(sizes) + 1), len(sizes), specs.out_spec
    )
    return out if preferred_element_type is None else out.astype(preferred_element_type)
