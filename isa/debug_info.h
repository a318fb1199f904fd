// Where the values of a kernel's source lines are in its program, for watches and debuggers.
//
// The lowering records each value of the kernel as a *variable*, which is held in some virtual
// registers. The scheduler assigns physical registers, but each instruction remembers its
// `virtual_result`. An inspector that copies each result as the program runs can therefore
// reassemble the variables, and the program needs no extra instructions.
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
    kInput,        ///< It is loaded, carried by a loop, or bitcast from another value.
    kElementwise,  ///< Each element is computed from the same element of each operand.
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
  /// The block at whose end the variable is complete. Empty if no block computes it.
  std::optional<uint32_t> block;
  std::vector<Operand> holders;
  std::function<ElementPlace(const Index&)> placeOf;
};

struct DebugInfo {
  /// In the order of the source.
  std::vector<Variable> variables;
  /// For each block, the parallel assignments (target, source) that happen at its end, for the
  /// values that a loop carries or a branch yields. They are listed here because the scheduler
  /// removes most of those moves.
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
