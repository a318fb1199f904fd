#include "compiler/import/bytecode/operations.h"

#include <mlir/Bytecode/Encoding.h>

#include <vector>

#include "isa/limits.h"

namespace tpusim::compiler::bytecode {
namespace {

namespace format = mlir::bytecode;
namespace has = format::OpEncodingMask;

/// What is known of a value. Its uses may be given an order, by their places in a list.
struct ValueUses {
  uint64_t count = 0;
  /// The length that the list needs for that order.
  uint64_t ordered = 0;
};

/// The values that an operation can see: those of its region, after those of the regions around it,
/// up to one that is isolated.
using Scope = std::vector<ValueUses>;

/// Checks one region. It declares its number of values first, and an operand may name one of them
/// before it is defined.
class RegionChecker {
 public:
  RegionChecker(Cursor& cursor, Scope& scope, uint64_t version, int depth)
      : cursor_(cursor), scope_(scope), version_(version), depth_(depth), next_(scope.size()) {}

  void region() {
    if (depth_ > limits::kRegionDepth) {
      badInput("{}: regions nest more than {} deep, which is tpusim's limit", cursor_.place(),
               limits::kRegionDepth);
    }
    const uint64_t blocks = cursor_.count();
    if (blocks == 0) return;
    const size_t first = scope_.size();
    scope_.resize(first + cursor_.count());
    for (uint64_t i = 0; i < blocks; ++i) block();
    if (next_ != scope_.size()) cursor_.damaged("a region has fewer values than it declares");
    for (size_t value = first; value < scope_.size(); ++value) {
      if (scope_[value].ordered > scope_[value].count)
        cursor_.damaged("a region orders more uses than a value has");
    }
    scope_.resize(first);
  }

  void block() {
    const auto [operations, has_arguments] = cursor_.flagged();
    if (has_arguments && depth_ == 0) cursor_.damaged("the outermost block has arguments");
    if (has_arguments) arguments();
    for (uint64_t left = cursor_.backed(operations); left > 0; --left) operation();
  }

 private:
  /// Returns the first of the new values.
  size_t define(uint64_t count) {
    if (count > scope_.size() - next_) cursor_.damaged("a region has more values than it declares");
    return std::exchange(next_, next_ + count);
  }

  /// Returns its length.
  uint64_t skipList() {
    const uint64_t length = cursor_.count();
    for (uint64_t i = 0; i < length; ++i) cursor_.number();
    return length;
  }

  void arguments() {
    const uint64_t count = cursor_.count();
    for (uint64_t i = 0; i < count; ++i) {
      const bool has_location = cursor_.flagged().flag;  // With the type.
      if (has_location || version_ < format::kElideUnknownBlockArgLocation) cursor_.number();
    }
    const size_t first = define(count);
    if (version_ >= format::kUseListOrdering && cursor_.byte() != 0) orders(first, count);
  }

  void orders(size_t first, uint64_t values) {
    for (uint64_t left = values > 1 ? cursor_.count() : 1; left > 0; --left) {
      ValueUses& uses =
          scope_[first + cursor_.within(values > 1 ? cursor_.number() : 0, values, "value")];
      for (uint64_t places = cursor_.backed(cursor_.flagged().value); places > 0; --places)
        uses.ordered = std::max(uses.ordered, cursor_.index(UINT32_MAX, "use") + 1);
    }
  }

  void operation() {
    cursor_.number();  // The name.
    const uint8_t parts = cursor_.byte();
    cursor_.number();  // The location.
    if (parts & has::kHasAttrs) cursor_.number();
    if (parts & has::kHasProperties) cursor_.number();
    const uint64_t results = parts & has::kHasResults ? skipList() : 0;
    const size_t first = define(results);
    for (uint64_t left = parts & has::kHasOperands ? cursor_.count() : 0; left > 0; --left)
      ++scope_[cursor_.index(scope_.size(), "value")].count;
    if (parts & has::kHasSuccessors) skipList();
    if (version_ >= format::kUseListOrdering && (parts & has::kHasUseListOrders))
      orders(first, results);
    if (parts & has::kHasInlineRegions) regions();
  }

  void regions() {
    const auto [count, is_isolated] = cursor_.flagged();
    Scope isolated;
    const auto checkAll = [&](Cursor& cursor) {
      for (uint64_t left = cursor.backed(count); left > 0; --left)
        RegionChecker(cursor, is_isolated ? isolated : scope_, version_, depth_ + 1).region();
    };
    if (!is_isolated || count == 0 || version_ < format::kLazyLoading) return checkAll(cursor_);
    Cursor own = cursor_.section().contents;
    checkAll(own);
  }

  Cursor& cursor_;
  Scope& scope_;
  uint64_t version_;
  int depth_;
  size_t next_;  ///< The value that the region defines next.
};

}  // namespace

void checkOperations(Cursor section, uint64_t version) {
  Scope none;
  RegionChecker(section, none, version, 0).block();
}

}  // namespace tpusim::compiler::bytecode
