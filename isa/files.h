// Whole-file input and output, with errors that name the file.
#pragma once

#include <string>
#include <string_view>

namespace tpusim {

std::string readFile(const std::string& path);

/// Replaces the file in one step, so that a failure leaves the old contents or nothing.
void writeFile(const std::string& path, std::string_view contents);

}  // namespace tpusim
