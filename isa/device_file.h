// Apart from generation.h, because only `loadGeneration` and the fuzzer need to parse one.
#pragma once

#include "isa/generation.h"

namespace tpusim::isa {

/// Reads the text of a device file. `path` is for messages, and gives the default name.
Generation parseGeneration(std::string_view text, const std::string& path);

/// A device with one figure changed.
struct WhatIf {
  std::string key;
  double usual;
  double changed;
  /// Of its device file.
  std::string text;
};
/// Each assumed number of a device halved, and doubled, where a device can have that value.
std::vector<WhatIf> whatIfsOf(const std::string& name_or_path);

}  // namespace tpusim::isa
