// The mathematical functions of StableHLO and CHLO. Those that Mosaic lacks are written here in
// terms of those that it has. How XLA expands each on a TPU is not public, so their last bits and
// their cost are our own.
#include <numbers>

#include "compiler/common/types.h"
#include "compiler/program/kernels/elements.h"

namespace tpusim::program {
namespace {

using Predicate = arith::CmpFPredicate;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kPi = std::numbers::pi_v<float>;

/// A vector of f32, with operators, so that the formulas read as formulas.
class Real {
 public:
  Real(KernelBuilder& builder, Value value) : b_(&builder), value_(value) {}

  Value value() const { return value_; }
  Real like(float constant) const {
    return {*b_, arith::ConstantOp::create(
                     *b_, mlir::DenseElementsAttr::get(cast<mlir::VectorType>(value_.getType()),
                                                       constant))};
  }
  Real call(StringRef name) const { return {*b_, build(*b_, name, value_)}; }
  Real call(StringRef name, Real other) const {
    return {*b_, build(*b_, name, {value_, other.value_})};
  }
  Value is(Predicate predicate, float other) const {
    return arith::CmpFOp::create(*b_, predicate, value_, like(other).value_);
  }
  /// This value where the condition holds, and `other` elsewhere.
  Real where(Value condition, Real other) const {
    return {*b_, arith::SelectOp::create(*b_, condition, value_, other.value_)};
  }

  /// The highest power comes first.
  Real polynomial(ArrayRef<float> coefficients) const {
    Real sum = like(coefficients.front());
    for (const float coefficient : coefficients.drop_front()) sum = sum * *this + coefficient;
    return sum;
  }

  Real operator-() const { return call("arith.negf"); }
  friend Real operator+(Real a, Real b) { return a.call("arith.addf", b); }
  friend Real operator-(Real a, Real b) { return a.call("arith.subf", b); }
  friend Real operator*(Real a, Real b) { return a.call("arith.mulf", b); }
  friend Real operator/(Real a, Real b) { return a.call("arith.divf", b); }
  friend Real operator+(Real a, float b) { return a + a.like(b); }
  friend Real operator-(Real a, float b) { return a - a.like(b); }
  friend Real operator*(Real a, float b) { return a * a.like(b); }
  friend Real operator-(float a, Real b) { return b.like(a) - b; }
  friend Real operator/(float a, Real b) { return b.like(a) / b; }

 private:
  KernelBuilder* b_;
  Value value_;
};

Real abs(Real x) { return x.call("math.absf"); }
Real exp(Real x) { return x.call("math.exp"); }
Real log(Real x) { return x.call("math.log"); }
Real log1p(Real x) { return x.call("math.log1p"); }
Real sqrt(Real x) { return x.call("math.sqrt"); }
Real atan2(Real y, Real x) { return y.call("math.atan2", x); }
Real withSignOf(Real x, Real magnitude) {
  return (-magnitude).where(x.is(Predicate::OLT, 0), magnitude);
}

Real sign(Real x) {
  return x.like(1).where(x.is(Predicate::OGT, 0), x.like(-1).where(x.is(Predicate::OLT, 0), x));
}
Real logistic(Real x) { return 1 / (exp(-x) + 1); }
/// Unlike exp(x) - 1, this keeps its digits near zero.
Real expm1(Real x) { return (x * 0.5F).call("math.tanh") * (exp(x) + 1); }
Real cbrt(Real x) { return withSignOf(x, exp(log(abs(x)) * (1.0F / 3))); }
Real asin(Real x) { return atan2(x, sqrt((1 - x) * (x + 1))); }
Real acos(Real x) { return atan2(sqrt((1 - x) * (x + 1)), x); }
Real atan(Real x) { return atan2(x, x.like(1)); }
Real atanh(Real x) { return (log1p(x) - log1p(-x)) * 0.5F; }
Real cosh(Real x) {
  return exp(x - std::numbers::ln2_v<float>) + exp(-x - std::numbers::ln2_v<float>);
}
Real sinh(Real x) { return cosh(x) * x.call("math.tanh"); }

/// Above this, adding 1 to the square changes nothing, and the square may overflow.
constexpr float kHuge = 1e9F;

Real asinh(Real x) {
  const Real a = abs(x);
  return withSignOf(
      x, (log(a) + std::numbers::ln2_v<float>)
             .where(a.is(Predicate::OGT, kHuge), log1p(a + a * a / (sqrt(a * a + 1) + 1))));
}

Real acosh(Real x) {
  return (log(x) + std::numbers::ln2_v<float>)
      .where(x.is(Predicate::OGT, kHuge), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

/// `1 - erf(x)` would lose the tail that an exact GELU needs. This is the Chebyshev fit that Press
/// and others give in Numerical Recipes.
Real erfc(Real x) {
  const Real z = abs(x);
  const Real t = 2 / (z + 2);
  const Real tail =
      t * exp(t.polynomial({0.17087277F, -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F,
                            -0.18628806F, 0.09678418F, 0.37409196F, 1.00002368F, -1.26551223F}) -
              z * z);
  return (2 - tail).where(x.is(Predicate::OLT, 0), tail);
}

/// The fit for single precision in M. Giles, "Approximating the erfinv function" (2010).
Real erfInv(Real x) {
  const Real w = -log1p(-(x * x));
  const Real central = (w - 2.5F).polynomial({2.81022636e-08F, 3.43273939e-07F, -3.5233877e-06F,
                                              -4.39150654e-06F, 0.00021858087F, -0.00125372503F,
                                              -0.00417768164F, 0.246640727F, 1.50140941F});
  const Real tail =
      (sqrt(w) - 3)
          .polynomial({-0.000200214257F, 0.000100950558F, 0.00134934322F, -0.00367342844F,
                       0.00573950773F, -0.0076224613F, 0.00943887047F, 1.00167406F, 2.83297682F});
  return x * x.like(kInfinity).where(abs(x).is(Predicate::OEQ, 1),
                                     central.where(w.is(Predicate::OLT, 5), tail));
}

/// The gamma functions reflect an argument below 1/2. An argument below this number is increased by
/// it, into the range where Stirling's series is accurate.
constexpr int kStirlingFrom = 5;

Real lgamma(Real x) {
  const Value is_reflected = x.is(Predicate::OLT, 0.5F);
  const Real z = (1 - x).where(is_reflected, x);
  const Value is_raised = z.is(Predicate::OLT, kStirlingFrom);
  Real product = z;
  for (int i = 1; i < kStirlingFrom; ++i) product = product * (z + static_cast<float>(i));
  const Real y = (z + kStirlingFrom).where(is_raised, z);
  const Real r = 1 / y;
  const Real value = (y - 0.5F) * (log(y) - 1) +
                     r * (r * r).polynomial({1.0F / 1260, -1.0F / 360, 1.0F / 12}) +
                     (std::log(2 * kPi) - 1) / 2 - log(product).where(is_raised, x.like(0));
  const Real sine = abs(((x - x.call("math.roundeven")) * kPi).call("math.sin"));
  return x.like(kInfinity).where(abs(x).is(Predicate::OEQ, kInfinity),
                                 (std::log(kPi) - log(sine) - value).where(is_reflected, value));
}

Real digamma(Real x) {
  const Value is_reflected = x.is(Predicate::OLT, 0.5F);
  const Real z = (1 - x).where(is_reflected, x);
  Real sum = 1 / z;
  for (int i = 1; i < kStirlingFrom; ++i) sum = sum + 1 / (z + static_cast<float>(i));
  const Real r = 1 / (z + kStirlingFrom);
  const Real value = log(z + kStirlingFrom) - r * 0.5F -
                     (r * r).polynomial({1.0F / 252, -1.0F / 120, 1.0F / 12, 0}) - sum;
  const Real fraction = x - x.call("math.roundeven");
  const Real reflected = x.like(NAN).where(fraction.is(Predicate::OEQ, 0),
                                           value - kPi / (fraction * kPi).call("math.tan"));
  return reflected.where(is_reflected, value);
}

}  // namespace

Value applyToFloats(KernelBuilder& b, StringRef name, ValueRange operands) {
  static const llvm::StringMap<StringRef> kOwn = {{"abs", "math.absf"},
                                                  {"atan2", "math.atan2"},
                                                  {"ceil", "math.ceil"},
                                                  {"cosine", "math.cos"},
                                                  {"divide", "arith.divf"},
                                                  {"erf", "math.erf"},
                                                  {"exp2", "math.exp2"},
                                                  {"exponential", "math.exp"},
                                                  {"floor", "math.floor"},
                                                  {"log", "math.log"},
                                                  {"log2", "math.log2"},
                                                  {"log_plus_one", "math.log1p"},
                                                  {"negate", "arith.negf"},
                                                  {"power", "math.powf"},
                                                  {"remainder", "arith.remf"},
                                                  {"round_nearest_afz", "math.round"},
                                                  {"round_nearest_even", "math.roundeven"},
                                                  {"rsqrt", "math.rsqrt"},
                                                  {"sine", "math.sin"},
                                                  {"sqrt", "math.sqrt"},
                                                  {"tan", "math.tan"},
                                                  {"tanh", "math.tanh"}};
  static const llvm::StringMap<Real (*)(Real)> kComposed = {
      {"acos", acos},      {"acosh", acosh},       {"asin", asin},
      {"asinh", asinh},    {"atan", atan},         {"atanh", atanh},
      {"cbrt", cbrt},      {"cosh", cosh},         {"digamma", digamma},
      {"erf_inv", erfInv}, {"erfc", erfc},         {"exponential_minus_one", expm1},
      {"lgamma", lgamma},  {"logistic", logistic}, {"sign", sign},
      {"sinh", sinh}};
  const Real x(b, operands.front());
  if (name == "square") return (x * x).value();
  if (name == "is_finite") return abs(x).is(Predicate::OLT, kInfinity);
  if (kOwn.contains(name)) return build(b, kOwn.at(name), operands);
  return kComposed.contains(name) ? kComposed.at(name)(x).value() : nullptr;
}

}  // namespace tpusim::program
