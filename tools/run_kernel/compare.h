// Compares a run's outputs with a golden file, for `--expect`.
#pragma once

#include <optional>
#include <string>

#include "runtime/session.h"

namespace tpusim::cli {

/// If no field is set, the bits must be equal. Otherwise an element matches if it is within `ulp`
/// representable values of the expected one, or within `absolute + relative * |expected|`, and any
/// NaN matches any other.
struct Tolerance {
  std::optional<double> ulp;
  std::optional<double> relative;
  std::optional<double> absolute;

  bool isExact() const { return !ulp && !relative && !absolute; }
};

std::string outputName(size_t number);

/// The name under which a golden may hold its run's cycles.
constexpr const char* kCyclesName = "cycles";

struct Golden {
  std::vector<runtime::Array> outputs;
  std::optional<int64_t> cycles;
};

/// Throws unless the file has the kernel's outputs, by name, shape and type.
Golden readGolden(const std::string& path, const std::vector<isa::ArrayType>& types);

/// Empty if they match. Otherwise, for each output that does not:
///
///     out0 differs in 3 of 4,096 elements
///       first at [0, 5]:  got 1.5 (0x3fc00000), expected 2.5 (0x40200000), stored at kernel.py:12
///       worst at [17, 2]: ...
///
/// The line that stored an element is named only if the run tracked origins.
std::string describeDifferences(const std::vector<runtime::Output>& got,
                                const std::vector<runtime::Array>& expected,
                                const Tolerance& tolerance);

}  // namespace tpusim::cli
