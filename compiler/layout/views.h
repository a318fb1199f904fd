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

/// For the part of the vector that begins at `start`.
Layout sliced(const Layout& layout, const Index& start, const Shape& size);

}  // namespace tpusim::compiler
