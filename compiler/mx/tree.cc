#include "compiler/mx/tree.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

#include "compiler/mx/mxfp4.h"
#include "isa/error.h"

namespace tpusim::mx {
namespace {

void checkLength(int64_t leaves) {
  if (leaves < 2 || leaves > kBlock)
    badInput("a tree must have from 2 to {} leaves, not {}", kBlock, leaves);
}

Tree balanced(int first, int count) {
  if (count == 1) return {first};
  const int left = (count + 1) / 2;
  return {.children = {balanced(first, left), balanced(first + left, count - left)}};
}

Tree sequential(int count) {
  return count == 1 ? Tree{0} : Tree{.children = {sequential(count - 1), Tree{count - 1}}};
}

class PairParser {
 public:
  explicit PairParser(llvm::StringRef text) : text_(text), rest_(text) {}

  Tree whole() {
    Tree tree = node(0);
    if (!rest_.ltrim().empty()) complain("the end");
    return tree;
  }

 private:
  Tree node(int depth) {
    if (depth > kBlock) badInput("the tree is too deep to have at most {} leaves", kBlock);
    Tree tree;
    if (accept("[")) {
      tree.children.push_back(node(depth + 1));
      if (!accept(",")) complain("','");
      tree.children.push_back(node(depth + 1));
      if (!accept("]")) complain("']'");
    } else if (rest_.consumeInteger(10, tree.leaf)) {
      complain("a leaf's number or '['");
    }
    return tree;
  }

  bool accept(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(token);
  }

  [[noreturn]] void complain(const char* expected) const {
    badInput(
        "expected {} at character {} of the tree '{}'. A tree is balanced:N, sequential:N, or "
        "nested pairs such as [[0,1],2]",
        expected, text_.size() - rest_.size() + 1, text_.str());
  }

  llvm::StringRef text_;
  llvm::StringRef rest_;
};

}  // namespace

Tree Tree::parse(std::string_view text) {
  const auto [shape, length] = llvm::StringRef(text).split(':');
  if (int count = 0;
      (shape == "balanced" || shape == "sequential") && !length.getAsInteger(10, count)) {
    checkLength(count);
    return shape == "balanced" ? balanced(0, count) : sequential(count);
  }
  Tree tree = PairParser(text).whole();
  const std::vector<int> leaves = tree.leaves();
  checkLength(std::ssize(leaves));
  for (int leaf = 0; leaf < std::ssize(leaves); ++leaf) {
    if (std::ranges::count(leaves, leaf) == 0) {
      badInput("a tree of {} leaves must name each of 0 to {} once, and '{}' lacks {}",
               leaves.size(), leaves.size() - 1, text, leaf);
    }
  }
  return tree;
}

std::vector<int> Tree::leaves() const {
  if (children.empty()) return {leaf};
  std::vector<int> all = children[0].leaves();
  std::ranges::copy(children[1].leaves(), std::back_inserter(all));
  return all;
}

}  // namespace tpusim::mx
