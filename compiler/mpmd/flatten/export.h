// Exports an imported and scheduled MPMD program in the form that compiler/program takes: plain
// tensors, with a `program.fragment` for each fragment and a `program.transfer` for each transfer.
#pragma once

#include "compiler/mpmd/ir.h"
#include "compiler/mpmd/program.h"

namespace tpusim::mpmd {

/// `@main` must hold only fragments and transfers. This changes the module.
ImportedProgram exportProgram(ModuleOp module);

}  // namespace tpusim::mpmd
