#include "compiler/tile/functions.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <numbers>

namespace tpusim::tile {
namespace {

using isa::Format;

/// A name for each kind of element: floats, signed integers, unsigned ones and booleans.
using ByKind = std::array<std::string_view, 4>;

std::string_view choose(const ByKind& names, Element element) {
  return names[element.is_bool                 ? 3
               : isa::isFloat(element.format)  ? 0
               : isa::isSigned(element.format) ? 1
                                               : 2];
}

const std::map<std::string_view, ByKind> kOperations = {
    {"abs", {"math.absf", "math.absi"}},
    {"add", {"arith.addf", "arith.addi", "arith.addi", "arith.ori"}},
    {"and", {"", "arith.andi", "arith.andi", "arith.andi"}},
    {"atan2", {"math.atan2"}},
    {"ceil", {"math.ceil"}},
    {"cosine", {"math.cos"}},
    {"count_leading_zeros", {"", "math.ctlz", "math.ctlz"}},
    {"divide", {"arith.divf", "arith.divsi", "arith.divui"}},
    {"erf", {"math.erf"}},
    {"exp2", {"math.exp2"}},
    {"exponential", {"math.exp"}},
    {"floor", {"math.floor"}},
    {"log", {"math.log"}},
    {"log_plus_one", {"math.log1p"}},
    {"maximum", {"arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori"}},
    {"minimum", {"arith.minimumf", "arith.minsi", "arith.minui", "arith.andi"}},
    {"multiply", {"arith.mulf", "arith.muli", "arith.muli", "arith.andi"}},
    {"negate", {"arith.negf"}},
    {"or", {"", "arith.ori", "arith.ori", "arith.ori"}},
    {"popcnt", {"", "math.ctpop", "math.ctpop"}},
    {"power", {"math.powf"}},
    {"remainder", {"", "arith.remsi", "arith.remui"}},
    {"round_nearest_afz", {"math.round"}},
    {"round_nearest_even", {"math.roundeven"}},
    {"rsqrt", {"math.rsqrt"}},
    {"sine", {"math.sin"}},
    {"sqrt", {"math.sqrt"}},
    {"subtract", {"arith.subf", "arith.subi", "arith.subi"}},
    {"tan", {"math.tan"}},
    {"tanh", {"math.tanh"}},
    {"xor", {"", "arith.xori", "arith.xori", "arith.xori"}},
};

const std::map<std::string_view, ByKind> kPredicates = {
    {"EQ", {"oeq", "eq", "eq", "eq"}},    {"NE", {"une", "ne", "ne", "ne"}},
    {"LT", {"olt", "slt", "ult", "ult"}}, {"LE", {"ole", "sle", "ule", "ule"}},
    {"GT", {"ogt", "sgt", "ugt", "ugt"}}, {"GE", {"oge", "sge", "uge", "uge"}},
};

const std::map<std::string_view, ByKind> kReductions = {
    {"add", {"add", "add", "add", "maxsi"}},
    {"and", {"", "", "", "minsi"}},
    {"maximum", {"maximumf", "maxsi", "maxui", "maxsi"}},
    {"minimum", {"minimumf", "minsi", "minui", "minsi"}},
    {"or", {"", "", "", "maxsi"}},
};

std::string_view lookUp(const std::map<std::string_view, ByKind>& table,
                        const std::string& function, Element element) {
  const auto found = table.find(function);
  return found == table.end() ? "" : choose(found->second, element);
}

/// The functions that take several operations.
class Composer {
 public:
  Composer(MosaicText& text, const std::vector<Value>& operands, Element from)
      : text_(text), operands_(operands), x_(operands[0]), from_(from) {}

  std::optional<Value> compose(const std::string& function, Element to) {
    if (function == "convert") return convert(to);
    if (function == "select") return select();
    if (function == "clamp")
      return call("minimum", {call("maximum", {operands_[1], x_}), operands_[2]});
    if (function == "bitcast_convert" && !from_.is_bool && !to.is_bool &&
        isa::bitsOf(to.format) == isa::bitsOf(from_.format))
      return widen(
          text_,
          text_.cast("arith.bitcast", narrow(text_, x_, from_), x_.shape, mlirNameOf(to.format)),
          to);
    if (isa::isFloat(from_.format)) return composeFloat(function);
    if (function == "not") return call("xor", {x_, word(~0U)});
    if (function == "negate") return call("subtract", {word(0), x_});
    if (function == "sign" && isa::isSigned(from_.format))
      return call("minimum", {call("maximum", {x_, word(~0U)}), word(1)});
    return isa::bitsOf(from_.format) == 32 ? composeShift(function) : std::nullopt;
  }

 private:
  Value call(const std::string& function, const std::vector<Value>& operands) {
    return text_.apply(lookUp(kOperations, function, from_), operands);
  }
  Value word(uint32_t word) { return text_.constant(x_.shape, x_.element, word); }
  Value real(float value) { return word(isa::wordOf(value)); }

  Value select() {
    if (!from_.is_bool) return text_.select(x_, operands_[1], operands_[2]);
    return call("or", {call("and", {x_, operands_[1]}),
                       call("and", {call("xor", {x_, word(1)}), operands_[2]})});
  }

  Value convert(Element to) {
    if (to.is_bool)
      return from_.is_bool ? x_ : text_.compare(lookUp(kPredicates, "NE", from_), x_, word(0));
    Value value = from_.is_bool ? narrow(text_, x_, from_) : x_;
    if (isa::isFloat(to.format) && !isa::isFloat(from_.format))
      value = text_.cast(isa::isSigned(from_.format) ? "arith.sitofp" : "arith.uitofp", value,
                         value.shape, "f32");
    if (isa::isFloat(from_.format) && !isa::isFloat(to.format)) {
      // Straight to the stored width, at which the conversion saturates.
      value = text_.cast(isa::isSigned(to.format) ? "arith.fptosi" : "arith.fptoui", value,
                         value.shape, mlirNameOf(to.format));
    }
    return widen(text_, narrow(text_, value, to), to);
  }

  /// A shift by the width or more gives what shifting bit by bit would.
  std::optional<Value> composeShift(const std::string& function) {
    if (!function.starts_with("shift_")) return std::nullopt;
    const Value amount = text_.apply("arith.minui", {operands_[1], word(31)});
    if (function == "shift_right_arithmetic") return text_.apply("arith.shrsi", {x_, amount});
    const Value shifted =
        text_.apply(function == "shift_left" ? "arith.shli" : "arith.shrui", {x_, amount});
    return text_.select(text_.compare("eq", amount, operands_[1]), shifted, word(0));
  }

  std::optional<Value> composeFloat(const std::string& function) {
    if (function == "logistic")
      return call("divide",
                  {real(1), call("add", {real(1), call("exponential", {call("negate", {x_})})})});
    if (function == "is_finite") return text_.compare("olt", call("abs", {x_}), real(HUGE_VALF));
    if (function == "exponential_minus_one")  // Unlike exp(x) - 1, this keeps its digits near zero.
      return call("multiply", {call("tanh", {call("multiply", {x_, real(0.5F)})}),
                               call("add", {call("exponential", {x_}), real(1)})});
    if (function == "log2")
      return call("multiply", {call("log", {x_}), real(std::numbers::log2e_v<float>)});
    if (function == "erfc") return erfc();
    if (function != "sign") return std::nullopt;
    const Value if_not_positive = text_.select(text_.compare("olt", x_, real(0)), real(-1), x_);
    return text_.select(text_.compare("ogt", x_, real(0)), real(1), if_not_positive);
  }

  /// `1 - erf(x)` would lose the tail that an exact GELU needs. This is the Chebyshev fit that
  /// Press and others give in Numerical Recipes: erfc(z) = t exp(p(t) - z^2) with t = 1 / (1 + z /
  /// 2).
  Value erfc() {
    constexpr float kCoefficients[] = {-0.82215223F, 1.48851587F,  -1.13520398F,
                                       0.27886807F,  -0.18628806F, 0.09678418F,
                                       0.37409196F,  1.00002368F,  -1.26551223F};
    const Value z = call("abs", {x_});
    const Value t = call("divide", {real(2), call("add", {real(2), z})});
    Value sum = real(0.17087277F);
    for (const float coefficient : kCoefficients)
      sum = call("add", {call("multiply", {sum, t}), real(coefficient)});
    const Value tail = call(
        "multiply", {t, call("exponential", {call("subtract", {sum, call("multiply", {z, z})})})});
    return text_.select(text_.compare("olt", x_, real(0)), call("subtract", {real(2), tail}), tail);
  }

  MosaicText& text_;
  const std::vector<Value>& operands_;
  const Value& x_;
  Element from_;
};

}  // namespace

std::string wideNameOf(Element element) {
  return element.is_bool ? "i1" : mlirNameOf(isa::wideFormat(element.format));
}

Value widen(MosaicText& text, const Value& stored, Element element) {
  if (element.is_bool) return text.compare("ne", stored, text.constant(stored.shape, "i32", 0));
  return text.cast(choose({"arith.extf", "arith.extsi", "arith.extui"}, element), stored,
                   stored.shape, wideNameOf(element));
}

Value narrow(MosaicText& text, const Value& wide, Element element) {
  return text.cast(choose({"arith.truncf", "arith.trunci", "arith.trunci", "arith.extui"}, element),
                   wide, wide.shape, mlirNameOf(element.format));
}

Value applyFunction(MosaicText& text, const Node& node, const std::vector<Value>& operands,
                    Element from) {
  if (const std::string_view predicate = lookUp(kPredicates, node.text, from); !predicate.empty()) {
    const auto number = [&](const Value& value) {
      return from.is_bool ? narrow(text, value, from) : value;
    };
    const Value left = number(operands[0]);
    return text.compare(predicate, left, number(operands[1]));
  }
  const bool is_narrow_integer =
      !isa::isFloat(node.element.format) && isa::bitsOf(node.element.format) < 32;
  const bool counts_bits = node.text == "count_leading_zeros" || node.text == "popcnt";
  const std::string_view operation =
      is_narrow_integer && counts_bits ? "" : lookUp(kOperations, node.text, from);
  const std::optional<Value> result =
      operation.empty() ? Composer(text, operands, from).compose(node.text, node.element)
                        : text.apply(operation, operands);
  if (!result)
    unsupportedAt(node.site, fmt::format("`{}` of {}", node.text,
                                         from.is_bool ? "booleans" : isa::nameOf(from.format)));
  // A narrow integer wraps around at every step.
  return is_narrow_integer ? widen(text, narrow(text, *result, node.element), node.element)
                           : *result;
}

std::string reductionKindOf(const std::string& function, Element element) {
  return std::string(lookUp(kReductions, function, element));
}

std::optional<uint32_t> identityOf(const std::string& function, Element element) {
  const std::string kind = reductionKindOf(function, element);
  if (kind.empty()) return std::nullopt;
  if (element.is_bool) return kind == "minsi" ? 1 : 0;
  if (isa::isFloat(element.format))
    return isa::wordOf(kind == "add" ? 0.0F : kind == "maximumf" ? -HUGE_VALF : HUGE_VALF);
  const uint32_t largest =
      isa::lowBits(isa::bitsOf(element.format) - (isa::isSigned(element.format) ? 1 : 0));
  return kind.starts_with("min") ? largest : kind == "maxsi" ? ~largest : 0;
}

std::optional<uint32_t> foldIntegers(const std::string& function, std::span<const int64_t> operands,
                                     Element result) {
  if (result.format != Format::kS32 && result.format != Format::kU32) return std::nullopt;
  const int64_t a = operands.front();
  const int64_t b = operands.back();
  std::map<std::string_view, int64_t> results = {
      {"convert", a},
      {"add", a + b},
      {"subtract", a - b},
      {"negate", -a},
      {"multiply", static_cast<uint32_t>(a) * static_cast<uint32_t>(b)},
      {"maximum", std::max(a, b)},
      {"minimum", std::min(a, b)},
      {"and", a & b},
      {"or", a | b},
      {"EQ", a == b},
      {"NE", a != b},
      {"LT", a < b},
      {"LE", a <= b},
      {"GT", a > b},
      {"GE", a >= b},
      {"sign", std::clamp<int64_t>(a, -1, 1)}};
  if (b != 0) results.insert({{"divide", a / b}, {"remainder", a % b}});
  if (operands.size() == 3)
    results.insert(
        {{"select", a != 0 ? operands[1] : b}, {"clamp", std::min(std::max(operands[1], a), b)}});
  const auto found = results.find(function);
  if (found == results.end()) return std::nullopt;
  return result.is_bool ? uint32_t{found->second != 0} : static_cast<uint32_t>(found->second);
}

}  // namespace tpusim::tile
