// Apart from generation.h, because only `loadGeneration` and the fuzzer need it.
#pragma once

#include "isa/generation.h"

namespace tpusim::isa {

/// Reads the text of a device file. `path` is for messages, and gives the default name.
Generation parseGeneration(std::string_view text, const std::string& path);

}  // namespace tpusim::isa
