// Compat mode: whether the types and operations that a chip lacks are emulated, or refused.
#pragma once

#include <string>
#include <string_view>

#include "isa/error.h"

namespace tpusim::compiler {

enum class Compat : uint8_t {
  kOff,
  kOn,   ///< What the real compiler is known or documented to emulate.
  kAll,  ///< Anything, with a warning where the real compiler would not.
};

inline Compat compatNamed(std::string_view name) {
  if (name == "on") return Compat::kOn;
  if (name == "off") return Compat::kOff;
  if (name == "all") return Compat::kAll;
  badInput("compat must be on, off or all, not '{}'", name);
}

}  // namespace tpusim::compiler
