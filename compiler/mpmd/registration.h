// What a tool needs to read MPMD programs and run their passes.
#pragma once

#include <mlir/IR/DialectRegistry.h>

namespace tpusim::mpmd {

/// Every dialect that an MPMD program may use.
void registerDialects(mlir::DialectRegistry& registry);
/// Makes the passes known by their flags.
void registerPasses();

}  // namespace tpusim::mpmd
