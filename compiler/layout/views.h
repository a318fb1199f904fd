// The layouts in which reshapes, slices and transposes move nothing.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <optional>

#include "compiler/layout/layout.h"

namespace tpusim::compiler {

/// `layout` for a vector whose axis i is axis `sources[i]` of the old one. Other axes are dropped.
Layout withAxes(const Layout& layout, llvm::ArrayRef<int64_t> sources);

/// Empty unless the reshape only adds and drops axes of size 1.
std::optional<Layout> reshaped(const Layout& layout, const Shape& from, const Shape& to);

/// For any reshape. Empty unless each bit of a coordinate in the window stays one bit of one
/// coordinate, and those again make a window. f32[8,128] in one tile becomes f32[1024] in tiles of
/// (1, 128), since r0, r1 and r2 turn into c7, c8 and c9.
std::optional<Layout> regrouped(const Layout& layout, const Shape& from, const Shape& to);

/// For the same words taken as elements of `bits`, in the shape `to`. Empty unless the elements of
/// each word are adjacent rows in both.
std::optional<Layout> reinterpreted(const Layout& layout, const Shape& from, const Shape& to,
                                    int bits);

/// For the part of the vector that begins at `start`.
Layout sliced(const Layout& layout, const Index& start, const Shape& size);

}  // namespace tpusim::compiler
