#include "compiler/memory/divisibility.h"

#include <numeric>

#include "compiler/common/diagnostics.h"

namespace tpusim::compiler {
namespace {

using Remainder = std::optional<int64_t>;

/// The real compiler's budget for this analysis. Each step with two operands halves the budget that
/// is left.
constexpr int kFuel = 128;

int64_t modulo(int64_t value, int64_t divisor) { return (value % divisor + divisor) % divisor; }

scf::ForOp loopCounting(Value value) { return scf::getForInductionVarOwner(value); }

Remainder remainderWith(int fuel, Value value, int64_t divisor) {
  if (divisor == 1) return 0;
  if (const std::optional<int64_t> constant = mlir::getConstantIntValue(value))
    return modulo(*constant, divisor);
  if (fuel <= 0) return std::nullopt;
  const auto of = [&](Value operand) { return remainderWith(fuel / 2, operand, divisor); };
  const auto ifBothMultiples = [&](Value a, Value b) {
    return of(a) == 0 && of(b) == 0 ? Remainder(0) : std::nullopt;
  };
  if (scf::ForOp loop = loopCounting(value))
    return of(loop.getStep()) == 0 ? of(loop.getLowerBound()) : std::nullopt;

  Operation* op = value.getDefiningOp();
  if (!op) return std::nullopt;
  return llvm::TypeSwitch<Operation*, Remainder>(op)
      .Case([&](arith::IndexCastOp cast) { return remainderWith(fuel - 1, cast.getIn(), divisor); })
      .Case([&](tpu::AssumeMultipleOp promise) {
        return promise.getMultiple() % divisor == 0
                   ? 0
                   : remainderWith(fuel - 1, promise.getValue(), divisor);
      })
      .Case([&](arith::AddIOp sum) -> Remainder {
        const Remainder a = of(sum.getLhs());
        const Remainder b = a ? of(sum.getRhs()) : std::nullopt;
        return a && b ? Remainder((*a + *b) % divisor) : std::nullopt;
      })
      .Case([&](arith::MulIOp product) -> Remainder {
        for (const auto& [factor, other] : {std::pair(product.getLhs(), product.getRhs()),
                                            {product.getRhs(), product.getLhs()}}) {
          const std::optional<int64_t> constant = mlir::getConstantIntValue(factor);
          if (!constant) continue;
          const Remainder rest =
              remainderWith(fuel - 1, other, divisor / std::gcd(*constant, divisor));
          return rest ? Remainder(modulo(*rest * *constant, divisor)) : std::nullopt;
        }
        return of(product.getLhs()) == 0 || of(product.getRhs()) == 0 ? Remainder(0) : std::nullopt;
      })
      .Case<arith::SubIOp, arith::RemSIOp, arith::MinSIOp>(
          [&](auto both) { return ifBothMultiples(both.getLhs(), both.getRhs()); })
      .Case([&](arith::SelectOp select) {
        return ifBothMultiples(select.getTrueValue(), select.getFalseValue());
      })
      .Case<arith::DivSIOp, arith::DivUIOp>([&](auto quotient) -> Remainder {
        const int64_t by = mlir::getConstantIntValue(quotient.getRhs()).value_or(0);
        // Read as unsigned, a negative number grows by 2^32, which only a power of two divides.
        if (llvm::isa<arith::DivUIOp>(quotient) && !llvm::isPowerOf2_64(by)) return std::nullopt;
        const bool is_exact = by > 0 && by <= INT32_MAX / divisor &&
                              remainderWith(fuel - 1, quotient.getLhs(), by * divisor) == 0;
        return is_exact ? Remainder(0) : std::nullopt;
      })
      .Default(std::nullopt);
}

/// Writes an index as an expression over letters, each for a value that the analysis cannot see
/// into.
class Describer {
 public:
  std::string describe(Value value, int depth, bool in_product = false) {
    if (const std::optional<int64_t> constant = mlir::getConstantIntValue(value))
      return std::to_string(*constant);
    Operation* op = value.getDefiningOp();
    if (llvm::isa_and_nonnull<arith::IndexCastOp>(op))
      return describe(op->getOperand(0), depth, in_product);
    if (!op || depth == 0) return letterFor(value);
    const auto operand = [&](unsigned i, bool tight = false) {
      return describe(op->getOperand(i), depth - 1, tight);
    };
    const auto infix = [&](const char* sign, bool is_product) {
      const std::string left = operand(0, is_product);
      const std::string text =
          fmt::format("{} {} {}", left, sign, operand(1, is_product || *sign == '-'));
      return in_product && *sign != '*' ? "(" + text + ")" : text;
    };
    if (auto promise = dyn_cast<tpu::AssumeMultipleOp>(op))
      return fmt::format("multiple_of({}, {})", operand(0), promise.getMultiple());
    if (llvm::isa<arith::AddIOp>(op)) return infix("+", false);
    if (llvm::isa<arith::SubIOp>(op)) return infix("-", false);
    if (llvm::isa<arith::MulIOp>(op)) return infix("*", true);
    if (llvm::isa<arith::DivSIOp, arith::DivUIOp>(op)) return infix("/", true);
    if (llvm::isa<arith::RemSIOp>(op)) return infix("%", true);
    return letterFor(value);
  }

  const std::string& legend() const { return legend_; }

 private:
  std::string letterFor(Value value) {
    const auto [entry, is_new] = letters_.try_emplace(value, letters_.size());
    std::string letter(1 + entry->second / 26, static_cast<char>('a' + entry->second % 26));
    if (is_new) legend_ += fmt::format("\n    {} is {}", letter, originOf(value));
    return letter;
  }

  static std::string originOf(Value value) {
    Operation* op = value.getDefiningOp();
    Operation* owner = op ? op : value.getParentBlock()->getParentOp();
    if (!owner->getParentOfType<tpu::BodyOp>()) return "an index or a size of the grid";
    const std::string place = siteOf(owner->getLoc()).location();
    if (!op)
      return fmt::format("{} the loop at {}",
                         loopCounting(value) ? "the counter of" : "a value carried by", place);
    if (llvm::isa<memref::LoadOp>(op)) return "a scalar loaded at " + place;
    return fmt::format("the result of {} at {}", op->getName().getStringRef().str(), place);
  }

  llvm::DenseMap<Value, size_t> letters_;
  std::string legend_;
};

}  // namespace

std::optional<int64_t> remainderOf(Value index, int64_t divisor) {
  return remainderWith(kFuel, index, divisor);
}

std::string explain(Value index, int64_t divisor) {
  constexpr int kDepth = 5;
  Describer describer;
  const std::string expression = describer.describe(index, kDepth);
  const Remainder remainder = remainderOf(index, divisor);
  return fmt::format(
      "The index is {}{}{}\n  {}", expression, describer.legend().empty() ? "." : ", where",
      describer.legend(),
      remainder ? fmt::format("It is proven misaligned: its remainder is always {}.", *remainder)
                : "It is unproven: it may be aligned whenever the kernel runs, but nothing here "
                  "shows that.");
}

}  // namespace tpusim::compiler
