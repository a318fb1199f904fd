#include "compiler/mx/value_sets.h"

#include <bit>

namespace tpusim::compiler {
namespace {

using mlir::Attribute;
using Entries = SmallVector<Attribute, 0>;

constexpr int kCodeBits = 8;
constexpr int64_t kMostCodes = 1 << kCodeBits;
constexpr size_t kMostEntries = 4 * kMostCodes;
constexpr int kMostDepth = 64;

Type elementOf(Value value) { return mlir::getElementTypeOrSelf(value); }

Attribute withBits(Type type, uint64_t code) {
  const llvm::APInt bits(type.getIntOrFloatBitWidth(), code, /*isSigned=*/false,
                         /*implicitTrunc=*/true);
  if (auto real = dyn_cast<mlir::FloatType>(type))
    return mlir::FloatAttr::get(type, llvm::APFloat(real.getFloatSemantics(), bits));
  return mlir::IntegerAttr::get(type, bits);
}

uint64_t bitsIn(Attribute number) {
  const auto real = dyn_cast<mlir::FloatAttr>(number);
  return (real ? real.getValue().bitcastToAPInt() : cast<mlir::IntegerAttr>(number).getValue())
      .getZExtValue();
}

Entries codesBetween(Type type, int64_t low, int64_t high) {
  Entries entries;
  for (int64_t code = low; code <= high; ++code) entries.push_back(withBits(type, code));
  return entries;
}

Entries distinct(const Entries& entries) {
  const llvm::SetVector<Attribute> set(entries.begin(), entries.end());
  return Entries(set.getArrayRef());
}

/// Whether a number is subnormal or NaN. The chip flushes subnormals and has its own NaN, so MLIR's
/// arithmetic does not predict those.
bool isIrregular(Attribute number) {
  const auto real = dyn_cast<mlir::FloatAttr>(number);
  return real && (real.getValue().isNaN() || real.getValue().isDenormal());
}

bool isSameWidthBitcast(Operation* op) {
  return llvm::isa<arith::BitcastOp, tpu::BitcastOp>(op) &&
         elementOf(op->getOperand(0)).getIntOrFloatBitWidth() ==
             elementOf(op->getResult(0)).getIntOrFloatBitWidth();
}

/// Whether the chip gives what MLIR's folder does. Division and the EUP's functions do not.
bool foldsAsOnChip(Operation* op) {
  using namespace arith;
  return llvm::isa<AddIOp, SubIOp, MulIOp, AndIOp, OrIOp, XOrIOp, ShLIOp, ShRUIOp, ShRSIOp, MinSIOp,
                   MaxSIOp, MinUIOp, MaxUIOp, CmpIOp, ExtSIOp, ExtUIOp, TruncIOp, SelectOp, AddFOp,
                   SubFOp, MulFOp, NegFOp, MinimumFOp, MaximumFOp, CmpFOp, ExtFOp, TruncFOp,
                   SIToFPOp, UIToFPOp>(op);
}

/// An elementwise operation as a function of scalars.
class ScalarFunction {
 public:
  explicit ScalarFunction(Operation* op) : op_(op->clone()) {
    block_.push_back(op_);
    for (mlir::OpOperand& operand : op_->getOpOperands())
      operand.set(block_.addArgument(elementOf(operand.get()), op->getLoc()));
    op_->getResult(0).setType(elementOf(op->getResult(0)));
  }

  /// Evaluates the function. Returns null if the result is not known.
  Attribute operator()(ArrayRef<Attribute> inputs) const {
    const bool copies = llvm::isa<arith::SelectOp, arith::ExtFOp>(op_);
    if (!copies && llvm::any_of(inputs, isIrregular)) return {};
    if (isSameWidthBitcast(op_)) return withBits(op_->getResult(0).getType(), bitsIn(inputs[0]));
    SmallVector<mlir::OpFoldResult, 1> results;
    if (mlir::failed(op_->fold(inputs, results)) || results.empty()) return {};
    const auto input = llvm::dyn_cast_or_null<mlir::BlockArgument>(dyn_cast<Value>(results[0]));
    const Attribute result = input ? inputs[input.getArgNumber()] : dyn_cast<Attribute>(results[0]);
    const bool is_number = llvm::isa_and_nonnull<mlir::IntegerAttr, mlir::FloatAttr>(result);
    return is_number && (copies || !isIrregular(result)) ? result : Attribute();
  }

 private:
  mlir::Block block_;
  Operation* op_;
};

}  // namespace

bool onlyMovesElements(Operation* op) {
  return llvm::isa<vector::BroadcastOp, vector::ShapeCastOp, vector::ExtractOp,
                   vector::ExtractStridedSliceOp, tpu::TransposeOp, tpu::ConcatenateOp>(op);
}

std::optional<SmallVector<llvm::APFloat>> ValueSets::of(Value floats) {
  const std::optional<Table> table = tableOf(floats, 0);
  if (!table) return std::nullopt;
  SmallVector<llvm::APFloat> values;
  for (const Attribute entry : distinct(table->entries))
    values.push_back(cast<mlir::FloatAttr>(entry).getValue());
  return values;
}

std::optional<ValueSets::Table> ValueSets::tableOf(Value value, int depth) {
  if (const auto known = tables_.find(value); known != tables_.end()) return known->second;
  const Type element = elementOf(value);
  if (!element.isIntOrFloat()) return std::nullopt;
  Operation* op = value.getDefiningOp();
  std::optional<Table> table = op && depth < kMostDepth ? derive(op, depth + 1) : std::nullopt;
  if (const unsigned bits = element.getIntOrFloatBitWidth(); !table && bits <= kCodeBits)
    table = Table{value, codesBetween(element, 0, (1 << bits) - 1)};
  return tables_[value] = table;
}

std::optional<ValueSets::Table> ValueSets::derive(Operation* op, int depth) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    const auto dense = dyn_cast<mlir::DenseElementsAttr>(constant.getValue());
    if (!dense) return Table{constant, {constant.getValue()}};
    if (dense.isSplat()) return Table{constant, {dense.getSplatValue<Attribute>()}};
    return std::nullopt;
  }
  if (onlyMovesElements(op)) return moved(op, depth);
  if (!foldsAsOnChip(op) && !isSameWidthBitcast(op)) return std::nullopt;
  const std::optional<Table> table = computed(op, depth);
  return table ? table : narrowed(op, depth);
}

/// After a move, an element no longer lines up with the elements of other vectors, so the table
/// gets a new root.
std::optional<ValueSets::Table> ValueSets::moved(Operation* op, int depth) {
  Entries entries;
  for (const Value part : op->getOperands()) {
    const std::optional<Table> table = tableOf(part, depth);
    if (!table) return std::nullopt;
    entries.append(table->entries);
  }
  return Table{op->getResult(0), distinct(entries)};
}

/// Operands with different roots are taken in every combination.
std::optional<ValueSets::Table> ValueSets::computed(Operation* op, int depth) {
  SmallVector<Table> operands;
  llvm::SmallDenseMap<Value, size_t> strides;
  size_t count = 1;
  for (const Value operand : op->getOperands()) {
    std::optional<Table> table = tableOf(operand, depth);
    if (!table) return std::nullopt;
    const size_t size = table->entries.size();
    if (size > 1 && strides.try_emplace(table->root, count).second) count *= size;
    operands.push_back(std::move(*table));
  }
  if (count > kMostEntries) return std::nullopt;

  const ScalarFunction function(op);
  Entries entries;
  for (size_t i = 0; i < count; ++i) {
    const auto inputs = llvm::map_to_vector(operands, [&](const Table& table) {
      return table.entries[i / strides.lookup_or(table.root, 1) % table.entries.size()];
    });
    if (!entries.emplace_back(function(inputs))) return std::nullopt;
  }
  if (strides.size() == 1) return Table{strides.begin()->first, entries};
  return Table{op->getResult(0), distinct(entries)};
}

std::optional<std::pair<Value, int64_t>> ValueSets::withConstant(Operation* op, int depth) {
  for (const unsigned side : {1U, 0U}) {
    const std::optional<Table> table = tableOf(op->getOperand(side), depth);
    if (table && table->entries.size() == 1) {
      return std::pair(op->getOperand(1 - side),
                       cast<mlir::IntegerAttr>(table->entries[0]).getValue().getSExtValue());
    }
    if (!op->hasTrait<mlir::OpTrait::IsCommutative>()) break;
  }
  return std::nullopt;
}

/// The few values that remain of an unknown word after a mask, a shift or a clamp.
std::optional<ValueSets::Table> ValueSets::narrowed(Operation* op, int depth) {
  const Value result = op->getResult(0);
  const Type word = elementOf(result);
  if (!word.isInteger(32) ||
      !llvm::isa<arith::AndIOp, arith::ShRUIOp, arith::ShRSIOp, arith::MinSIOp, arith::MaxSIOp>(op))
    return std::nullopt;
  const auto parts = withConstant(op, depth);
  if (!parts) return std::nullopt;
  const auto [input, constant] = *parts;

  if (llvm::isa<arith::AndIOp>(op)) {
    const auto mask = static_cast<uint32_t>(constant);
    if (std::popcount(mask) > kCodeBits) return std::nullopt;
    Entries entries{withBits(word, 0)};
    for (uint32_t part = mask; part != 0; part = (part - 1) & mask)
      entries.push_back(withBits(word, part));
    return Table{result, entries};
  }
  if (llvm::isa<arith::ShRUIOp, arith::ShRSIOp>(op)) {
    if (constant < 32 - kCodeBits || constant >= 32) return std::nullopt;
    const int64_t count = int64_t{1} << (32 - constant);
    const int64_t low = llvm::isa<arith::ShRSIOp>(op) ? -count / 2 : 0;
    return Table{result, codesBetween(word, low, low + count - 1)};
  }
  Operation* inner = input.getDefiningOp();
  if (!llvm::isa_and_nonnull<arith::MinSIOp, arith::MaxSIOp>(inner) ||
      inner->getName() == op->getName())
    return std::nullopt;
  const auto other_end = withConstant(inner, depth);
  if (!other_end || std::abs(constant - other_end->second) >= kMostCodes) return std::nullopt;
  const auto [low, high] = std::minmax(constant, other_end->second);
  return Table{result, codesBetween(word, low, high)};
}

}  // namespace tpusim::compiler
