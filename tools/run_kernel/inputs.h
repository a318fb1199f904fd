// Makes a kernel's operands, from the files on the command line or from a random seed.
#pragma once

#include "runtime/executable.h"
#include "tools/arrays/stored_array.h"

namespace tpusim::cli {

/// The types of a program's operands, and which of them are control inputs.
struct Operands {
  Operands(const runtime::Executable& program) : types(program.inputTypes()) {
    for (size_t input = 0; input < types.size(); ++input)
      is_control_input.push_back(program.isControlInput(input));
  }

  std::vector<isa::ArrayType> types;
  std::vector<bool> is_control_input;
};

/// The arrays of one file, which are consecutive operands.
struct InputFile {
  std::vector<arrays::StoredArray> arrays;
  /// Whether the names of the arrays give their order, because they differ only in a final number.
  bool is_numbered;
};

std::vector<InputFile> readInputs(const std::vector<std::string>& paths);

/// Checks the shapes and converts the types. Arrays whose names give no order are matched to
/// operands by shape and type, and it is an error if more than one matching is possible.
std::vector<runtime::Array> bindInputs(const std::vector<InputFile>& files,
                                       const Operands& operands, std::vector<Warning>& warnings);

/// Random arrays, which are the same on every host for one seed. For a timing-only run they have
/// types but no bytes. Throws if any operand is a control input, since random values would give a
/// meaningless time.
std::vector<runtime::Array> randomInputs(const Operands& operands, uint64_t seed, bool timing_only);

}  // namespace tpusim::cli
