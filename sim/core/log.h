// What `vlog` prints.
#pragma once

#include <string>
#include <string_view>

#include "sim/memory/box.h"

namespace tpusim::sim {

/// Fills the fields of `text` from the box:
///
///     {s32}, {bf16} and so on   the next element, in that format
///     {hex}                     the next element, in hexadecimal
///     {array f32}               the type, and then every element, a row to a line
///     {brace}, {newline}        those characters
std::string logText(std::string_view text, const Box& box);

}  // namespace tpusim::sim
