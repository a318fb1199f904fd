// From the files on the command line, or from a seed, to a kernel's operands.
#pragma once

#include "runtime/executable.h"
#include "tools/arrays/stored_array.h"

namespace tpusim::cli {

/// What a program takes.
struct Operands {
  Operands(const runtime::Executable& program) : types(program.inputTypes()) {
    for (size_t input = 0; input < types.size(); ++input) steers.push_back(program.steers(input));
  }

  std::vector<isa::ArrayType> types;
  std::vector<bool> steers;
};

/// The arrays of one file, which are consecutive operands.
struct InputFile {
  std::vector<arrays::StoredArray> arrays;
  /// Whether their names give their order, by differing only in a final number.
  bool is_numbered;
};

std::vector<InputFile> readInputs(const std::vector<std::string>& paths);

/// Checks the shapes and converts the types. Arrays that are not numbered go to the operands that
/// they fit, if they fit only one way.
std::vector<runtime::Array> bindInputs(const std::vector<InputFile>& files,
                                       const Operands& operands, std::vector<Warning>& warnings);

/// The same on every host. A timing-only run gets no bytes. Throws if any operand steers.
std::vector<runtime::Array> randomInputs(const Operands& operands, uint64_t seed, bool timing_only);

}  // namespace tpusim::cli
