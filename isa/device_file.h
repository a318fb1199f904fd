// Parses device files. This is separate from generation.h, because few callers need it.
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
  /// The text of its device file.
  std::string text;
};
/// Variants of a device, with each assumed figure halved and with it doubled. Values that a device
/// cannot have are left out.
std::vector<WhatIf> whatIfsOf(const std::string& name_or_path);

}  // namespace tpusim::isa
