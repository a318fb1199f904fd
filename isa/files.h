// Whole-file input and output, with errors that name the file.
#pragma once

#include <string>
#include <string_view>

namespace tpusim {

std::string readFile(const std::string& path);
/// Reads a text file that people may have edited, and returns UTF-8 without a byte-order mark. A
/// mark at the start selects UTF-8, UTF-16 or UTF-32. A file without one is returned unchanged.
std::string readText(const std::string& path);
std::string decodeText(std::string_view contents, const std::string& path);

/// Throws if `writeFile` would fail for want of a folder or of permission.
void requireWritable(const std::string& path);

/// Replaces the file in one step, so that a failure or an interrupt leaves the old contents or
/// nothing.
void writeFile(const std::string& path, std::string_view contents);

}  // namespace tpusim
