// Finds the result layouts with which a reshape, a slice or a transpose moves no data, because the
// result uses the same vregs as the operand.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <optional>

#include "compiler/layout/layout.h"

namespace tpusim::compiler {

/// The layout after a transpose or a broadcast, in which axis i of the result is axis `sources[i]`
/// of the operand. Axes that the result lacks are dropped.
Layout withAxes(const Layout& layout, llvm::ArrayRef<int64_t> sources);

/// The layout after a reshape that only adds and drops axes of size 1. Empty for any other reshape.
std::optional<Layout> reshaped(const Layout& layout, const Shape& from, const Shape& to);

/// The layout after any reshape, if it moves no data. That requires each bit of a coordinate in the
/// window to become one bit of one new coordinate, and those bits to form a window again. For
/// example, f32[8,128] in one tile becomes f32[1024] in tiles of (1, 128), because r0, r1 and r2
/// become c7, c8 and c9.
std::optional<Layout> regrouped(const Layout& layout, const Shape& from, const Shape& to);

/// The layout after a bitcast to elements of `bits` in the shape `to`. Empty unless the elements of
/// each word are adjacent rows both before and after.
std::optional<Layout> reinterpreted(const Layout& layout, const Shape& from, const Shape& to,
                                    int bits);

/// The layout of the slice that begins at `start`.
Layout sliced(const Layout& layout, const Index& start, const Shape& size);

}  // namespace tpusim::compiler
