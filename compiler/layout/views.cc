#include "compiler/layout/views.h"

#include <llvm/ADT/STLExtras.h>

namespace tpusim::compiler {

Layout withAxes(const Layout& layout, llvm::ArrayRef<int64_t> sources) {
  Layout result = layout;
  for (int& axis : result.axes) {
    const auto* found = llvm::find(sources, axis);
    axis = axis == kNoAxis || found == sources.end() ? kNoAxis
                                                     : static_cast<int>(found - sources.begin());
  }
  return result;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& from, const Shape& to) {
  Shape sources(to.size(), kNoAxis);
  size_t next = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (next < from.size() && from[next] == 1) ++next;
    if (next == from.size() || from[next] != to[axis]) return std::nullopt;
    sources[axis] = static_cast<int64_t>(next++);
  }
  return withAxes(layout, {sources.data(), sources.size()});
}

Layout sliced(const Layout& layout, const Index& start, const Shape& size) {
  Layout result = layout;
  for (const Direction direction : {kRows, kColumns}) {
    const int axis = layout.axes[direction];
    if (axis != kNoAxis)
      result.offsets[direction] += static_cast<int>(start[axis] % layout.window(direction));
  }
  return result.fittedTo(size);
}

}  // namespace tpusim::compiler
