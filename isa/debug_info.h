// Where the values of a kernel's source lines are in its program, for watches and debuggers.
//
// The lowering notes each value as a *variable*, held in some virtual registers. The scheduler
// gives those registers physical ones, but leaves each instruction its `virtual_result`. So whoever
// copies the results as the program runs can put the variables together, and the program is the
// usual one.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "isa/program.h"

namespace tpusim::isa {

/// Where one element of a variable is.
struct ElementPlace {
  /// A virtual register, or an immediate that stands for a vreg of that word.
  Operand holder;
  uint16_t word;
  uint8_t shift;
};

struct Variable {
  enum class Role : uint8_t {
    kConstant,
    kInput,        ///< It is loaded, carried by a loop, or made of other bits.
    kElementwise,  ///< Each element comes of the same element of the operands.
    kOther,
  };

  Role role = Role::kInput;
  ArrayType type;
  /// Whether it is boolean. An element is then true if its code is not zero.
  bool is_mask = false;
  /// The line that computes it, with the MLIR operation, and then the lines that called that.
  std::vector<Site> lines;
  /// Whether another line, a store or a loop takes it.
  bool leaves_its_line = false;
  /// Positions in `DebugInfo::variables`.
  std::vector<uint32_t> operands;
  /// At the end of this block it is complete. Empty if no block computes it.
  std::optional<uint32_t> block;
  std::vector<Operand> holders;
  std::function<ElementPlace(const Index&)> placeOf;
};

struct DebugInfo {
  /// In the order of the source.
  std::vector<Variable> variables;
  /// By block: targets and sources that are assigned all at once as the block ends, for a loop or a
  /// branch. The scheduler removes most of those moves, so they are listed here.
  std::map<uint32_t, std::vector<std::pair<Operand, Operand>>> assignments;
};

/// A line as users name it: "attention.py:12", with as much of the path as they like, or just "12".
struct SourceLine {
  std::string file;
  int line;

  /// Throws unless the text has that form.
  static SourceLine parse(std::string_view text);
  bool matches(const Site& site) const;
};

}  // namespace tpusim::isa
