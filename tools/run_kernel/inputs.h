// From the files on the command line, or from a seed, to a kernel's operands.
#pragma once

#include "tools/arrays/stored_array.h"

namespace tpusim::cli {

/// What a kernel or a pipeline takes.
struct Operands {
  template <typename Program>
  Operands(const Program& program) : types(program.inputTypes()) {
    for (size_t input = 0; input < types.size(); ++input) steers.push_back(program.steers(input));
  }

  std::vector<isa::ArrayType> types;
  std::vector<bool> steers;
};

/// Within a file, arrays whose names differ only in a final number go by that number.
std::vector<arrays::StoredArray> readInputs(const std::vector<std::string>& paths,
                                            std::vector<Warning>& warnings);

/// Checks the shapes and converts the types.
std::vector<driver::Array> bindInputs(const std::vector<arrays::StoredArray>& stored,
                                      const Operands& operands, std::vector<Warning>& warnings);

/// The same on every host. For a timing-only run, only those that steer get any bytes.
std::vector<driver::Array> randomInputs(const Operands& operands, uint64_t seed, bool timing_only,
                                        std::vector<Warning>& warnings);

}  // namespace tpusim::cli
