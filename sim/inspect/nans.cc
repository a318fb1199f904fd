#include "sim/inspect/nans.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace tpusim::sim {
namespace {

using Role = isa::Variable::Role;

bool isNan(isa::Format format, uint32_t code) {
  if (format == isa::Format::kF32) return (code & ~isa::kSignBit) > isa::kInfinity;
  if (format == isa::Format::kBf16) return isNan(isa::Format::kF32, code << 16);
  return isa::isFloat(format) && std::isnan(isa::decode(format, code));
}

/// An element of a variable, by its row-major position.
struct Spot {
  uint32_t variable;
  int64_t position;

  auto operator<=>(const Spot&) const = default;
};

class NanSearch {
 public:
  NanSearch(const isa::DebugInfo& info, ValueTable& values)
      : variables_(info.variables), values_(values) {}

  void check(uint32_t number) {
    if (!variables_[number].leaves_its_line || !firstNanIn(number)) return;
    for (int64_t position = *firstNanIn(number); position < sizeOf(number); ++position) {
      if (isNanAt({number, position})) traceBack({number, position});
    }
  }

 private:
  int64_t sizeOf(uint32_t number) const { return product(variables_[number].type.shape); }

  bool isNanAt(Spot spot) {
    const Element element = values_.elementOf(spot.variable, spot.position);
    return element.state == Element::State::kDefined &&
           isNan(variables_[spot.variable].type.format, element.code);
  }

  /// A fast test on whole vregs. It may also find a NaN in their padding.
  bool mayHaveNan(const isa::Variable& variable) const {
    const isa::Format format = variable.type.format;
    if (!isa::isFloat(format)) return false;
    const int bits = isa::bitsOf(format);
    return std::ranges::any_of(variable.holders, [&](const isa::Operand& holder) {
      return std::ranges::any_of(values_.wordsOf(holder), [&](uint32_t word) {
        for (int shift = 0; shift < 32; shift += bits) {
          if (isNan(format, word >> shift & isa::lowBits(bits))) return true;
        }
        return false;
      });
    });
  }

  std::optional<int64_t> firstNanIn(uint32_t number) {
    const auto [first, is_new] = first_nans_.try_emplace(number);
    if (!is_new || !mayHaveNan(variables_[number])) return first->second;
    for (int64_t position = 0; position < sizeOf(number) && !first->second; ++position) {
      if (isNanAt({number, position})) first->second = position;
    }
    return first->second;
  }

  /// The position in `operand` that an element of its user comes from, if there is exactly one.
  std::optional<int64_t> counterpartOf(Spot user, uint32_t operand) const {
    if (variables_[user.variable].role != Role::kElementwise) return std::nullopt;
    return sizeOf(operand) == 1 ? 0 : user.position;
  }

  std::optional<int64_t> nanFor(Spot user, uint32_t operand) {
    const std::optional<int64_t> position = counterpartOf(user, operand);
    if (!position) return firstNanIn(operand);
    return isNanAt({operand, *position}) ? position : std::nullopt;
  }

  /// The lowering may skip a value, as when it fuses a cast into its user. A NaN can pass through
  /// that.
  bool mayHideNan(uint32_t number) {
    const isa::Variable& variable = variables_[number];
    const auto isUnknown = [&](const isa::Operand& holder) {
      return values_.wordsOf(holder).empty();
    };
    if (!isa::isFloat(variable.type.format) || !std::ranges::all_of(variable.holders, isUnknown))
      return false;
    return variable.role == Role::kInput ||
           std::ranges::any_of(variable.operands, [&](uint32_t operand) {
             return firstNanIn(operand) || mayHideNan(operand);
           });
  }

  /// An operation without a line is part of a library function, and counts as part of the line that
  /// calls it.
  static bool shareLine(const isa::Variable& user, const isa::Variable& operand) {
    if (operand.lines.empty()) return false;
    const isa::Site& own = user.lines.front();
    const isa::Site& other = operand.lines.front();
    return own.line == 0 || other.line == 0 || (own.line == other.line && own.file == other.file);
  }

  void traceBack(Spot start) {
    for (std::vector<Spot> pending{start}; !pending.empty();) {
      const Spot spot = pending.back();
      pending.pop_back();
      const isa::Variable& variable = variables_[spot.variable];
      if (variable.role == Role::kInput || !traced_.insert(spot).second) continue;
      bool is_passed_on = false;
      for (const uint32_t operand : variable.operands) {
        if (variables_[operand].role == Role::kConstant) continue;
        const std::optional<int64_t> position = nanFor(spot, operand);
        is_passed_on |= position || mayHideNan(operand);
        if (position && shareLine(variable, variables_[operand]))
          pending.push_back({operand, *position});
      }
      if (!is_passed_on) report(spot);
    }
  }

  /// Describes the operand's element that went into `user` or, if several did, their range.
  std::string describe(Spot user, uint32_t operand) {
    const isa::Variable& variable = variables_[operand];
    const isa::Format format = variable.type.format;
    if (const std::optional<int64_t> position = counterpartOf(user, operand))
      return textOf(values_.elementOf(operand, *position), format, variable.is_mask);
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (int64_t position = 0; position < sizeOf(operand); ++position) {
      const Element element = values_.elementOf(operand, position);
      if (element.state != Element::State::kDefined) continue;
      low = std::min(low, isa::decode(format, element.code));
      high = std::max(high, isa::decode(format, element.code));
    }
    return low > high ? variable.type.str()
                      : fmt::format("{} from {:g} to {:g}", variable.type.str(), low, high);
  }

  [[noreturn]] void report(Spot spot) {
    const isa::Variable& variable = variables_[spot.variable];
    const isa::Site& line = variable.lines.front();
    std::vector<std::string> operands;
    operands.reserve(variable.operands.size());
    for (const uint32_t operand : variable.operands) operands.push_back(describe(spot, operand));
    throw Error(
        {.kind = ErrorKind::kFault,
         .message = fmt::format("NaN: element [{}] of this line's {} is NaN, from {}({})",
                                fmt::join(unflatten(spot.position, variable.type.shape), ", "),
                                variable.type.str(), line.what, fmt::join(operands, ", ")),
         .remedy = "To see where the operands come from, watch the lines that compute them.",
         .location = line.location(),
         .operation = line.what});
  }

  const std::vector<isa::Variable>& variables_;
  ValueTable& values_;
  std::unordered_map<uint32_t, std::optional<int64_t>> first_nans_;
  std::set<Spot> traced_;
};

}  // namespace

void checkForNans(const isa::DebugInfo& info, std::span<const uint32_t> variables,
                  ValueTable& values) {
  NanSearch search(info, values);
  for (const uint32_t number : variables) search.check(number);
}

std::string textOf(Element element, isa::Format format, bool is_mask) {
  if (element.state != Element::State::kDefined)
    return element.state == Element::State::kUndefined ? "--" : "?";
  if (is_mask) return element.code ? "true" : "false";
  const double value = isa::decode(format, element.code);
  if (std::isnan(value)) return "nan";
  return isa::isFloat(format) ? fmt::format("{}", static_cast<float>(value))
                              : fmt::format("{:.0f}", value);
}

}  // namespace tpusim::sim
