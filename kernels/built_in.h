// The example kernels that `run-kernel` carries, as lowered/ holds them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tpusim::kernels {

std::optional<std::string_view> builtIn(std::string_view name);
/// The Python of a built-in kernel, by the path that its locations give.
std::optional<std::string_view> builtInSource(std::string_view path);
/// Separated by commas.
std::string builtInNames();

}  // namespace tpusim::kernels
