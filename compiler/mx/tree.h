// The order in which a block's products are added.
#pragma once

#include <string_view>
#include <vector>

namespace tpusim::mx {

/// A binary tree over the leaves 0 to n - 1, each once, with n from 2 to 32.
struct Tree {
  int leaf = 0;
  /// None or two.
  std::vector<Tree> children;

  /// From "balanced:N", "sequential:N", or nested pairs such as "[[0, 1], 2]".
  static Tree parse(std::string_view text);

  /// From left to right.
  std::vector<int> leaves() const;
};

}  // namespace tpusim::mx
