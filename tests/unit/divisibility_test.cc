#include "compiler/memory/divisibility.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "compiler/common/passes.h"

namespace tpusim::compiler {
namespace {

constexpr int kRuns = 16;
/// Random index arithmetic, each value beside what it comes to in several imagined runs.
class Expressions {
 public:
  struct Term {
    Value value;
    std::array<int64_t, kRuns> runs;
  };

  explicit Expressions(mlir::MLIRContext* context)
      : b_(mlir::UnknownLoc::get(context), context), module_(ModuleOp::create(b_.getLoc())) {
    b_.setInsertionPointToStart(module_->getBody());
  }

  /// Empty if it overflows or divides by zero, of which the analysis promises nothing.
  std::optional<Term> make(int depth) {
    if (depth == 0) return pick(0, 2) == 0 ? unknown() : constant();
    const std::optional<Term> x = make(pick(0, depth - 1));
    const std::optional<Term> y = make(pick(0, depth - 1));
    if (!x || !y) return std::nullopt;
    const bool can_divide = !llvm::is_contained(y->runs, 0);
    switch (pick(0, 9)) {
      case 0: return apply<arith::AddIOp>(*x, *y, std::plus());
      case 1: return apply<arith::SubIOp>(*x, *y, std::minus());
      case 2: return apply<arith::MulIOp>(*x, *y, std::multiplies());
      case 3:
        return apply<arith::MinSIOp>(*x, *y, [](int64_t a, int64_t b) { return std::min(a, b); });
      case 4: return can_divide ? apply<arith::RemSIOp>(*x, *y, std::modulus()) : x;
      case 5: return can_divide ? apply<arith::DivSIOp>(*x, *y, std::divides()) : x;
      case 6: return can_divide ? apply<arith::DivUIOp>(*x, *y, std::divides<uint32_t>()) : x;
      case 7: return select(*x, *y);
      case 8: return promise();
      default: return counter(*x, *y);
    }
  }

 private:
  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  Value opaque(Type type) {
    return mlir::UnrealizedConversionCastOp::create(b_, type, ValueRange()).getResult(0);
  }

  Term unknown() {
    Term term{opaque(b_.getI32Type())};
    for (int64_t& run : term.runs) run = pick(-300, 300);
    return term;
  }

  Term constant() {
    const int value = pick(-3, 6) * (1 << pick(0, 7));
    Term term{arith::ConstantOp::create(b_, b_.getI32IntegerAttr(value))};
    term.runs.fill(value);
    return term;
  }

  template <typename Function>
  static std::optional<Term> combine(Value value, const Term& x, const Term& y, Function function) {
    Term term{value};
    for (int run = 0; run < kRuns; ++run) {
      term.runs[run] = function(x.runs[run], y.runs[run]);
      if (std::abs(term.runs[run]) > INT32_MAX) return std::nullopt;
    }
    return term;
  }

  template <typename Op, typename Function>
  std::optional<Term> apply(const Term& x, const Term& y, Function function) {
    return combine(Op::create(b_, x.value, y.value), x, y, function);
  }

  std::optional<Term> select(const Term& x, const Term& y) {
    return combine(arith::SelectOp::create(b_, opaque(b_.getI1Type()), x.value, y.value), x, y,
                   [&](int64_t a, int64_t b) { return pick(0, 1) ? a : b; });
  }

  /// A promise that is kept.
  Term promise() {
    const int multiple = pick(1, 3) << pick(0, 7);
    Term x = unknown();
    for (int64_t& run : x.runs) run *= multiple;
    x.value = tpu::AssumeMultipleOp::create(b_, x.value.getType(), x.value, multiple);
    return x;
  }

  std::optional<Term> counter(const Term& start, const Term& step) {
    auto loop = scf::ForOp::create(b_, start.value, opaque(b_.getI32Type()), step.value);
    return combine(loop.getInductionVar(), start, step,
                   [&](int64_t a, int64_t b) { return a + pick(0, 9) * b; });
  }

  ImplicitLocOpBuilder b_;
  mlir::OwningOpRef<ModuleOp> module_;
  std::mt19937 random_{1};
};

TEST(Divisibility, NeverProvesAFalseRemainder) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  Expressions expressions(&context);
  int proofs_about_varying_values = 0;
  for (int trial = 0; trial < 50'000; ++trial) {
    const auto term = expressions.make(4);
    if (!term) continue;
    for (const int64_t divisor : {2, 8, 16, 128, 1024}) {
      const std::optional<int64_t> remainder = remainderOf(term->value, divisor);
      if (!remainder) continue;
      proofs_about_varying_values += !llvm::all_equal(term->runs);
      for (const int64_t run : term->runs) {
        ASSERT_EQ((run % divisor + divisor) % divisor, *remainder)
            << "trial " << trial << ": " << run << " modulo " << divisor;
      }
    }
  }
  EXPECT_GT(proofs_about_varying_values, 10'000);
}

}  // namespace
}  // namespace tpusim::compiler
