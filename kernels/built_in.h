// The example kernels that `run-kernel` carries, as lowered/ holds them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tpusim::kernels {

std::optional<std::string_view> builtIn(std::string_view name);
/// Separated by commas.
std::string builtInNames();

}  // namespace tpusim::kernels
