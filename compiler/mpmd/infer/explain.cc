// Explains why each value is on its mesh, with a remark at its line:
//
//     input 2 is on m0, because "stage0" uses it there
//     `stablehlo.subtract` is on m1, because it leads to an output that nothing places, and it is
//       computed from "stage1" there
//
// The reasons are the origins in the use sets and src sets, so this pass must run before those are
// removed.
#include <llvm/ADT/StringSwitch.h>

#include "compiler/mpmd/infer/analysis.h"
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// Describes an origin that inference gave. Empty for a name that the user chose.
StringRef openEnd(StringRef origin) {
  return llvm::StringSwitch<StringRef>(origin)
      .Case(kInferredOutput, "an output that nothing places")
      .Cases({kUnused, kUnusedCalleeInput, kUnusedCalleeOutput}, "a value that nothing uses")
      .Case(kBroadcastOperand, "a broadcast")
      .Case(kReduceOperand, "a reduction across meshes")
      .Default("");
}

std::string party(StringRef origin) {
  return llvm::StringSwitch<std::string>(origin)
      .Case(kUserInput, "an assigned input")
      .Case(kUserOutput, "an assigned output")
      .Cases({kConstrainedInput, kConstrainedOutput}, "an input-output constraint")
      .Case(kInferredInput, "an input")
      .Case(kTransferred, "a transferred value")
      .Default(fmt::format("\"{}\"", origin));
}

/// The reason for a mesh. If the value is used on that mesh, that is the reason. Otherwise it leads
/// to a leaf, which was placed where its sources are.
std::string reason(MeshWithOriginsAttr use, MeshWithOriginsAttr src) {
  for (const OriginAttr origin : use.getOrigins()) {
    if (openEnd(origin.getLabel()).empty()) return party(origin.getLabel()) + " uses it there";
  }
  if (use.getOrigins().empty()) return "a fragment uses it there";
  const std::string leads =
      fmt::format("it leads to {}", openEnd(use.getOrigins().front().getLabel()));
  if (!src || src.getOrigins().empty()) return leads + ", which was put there";
  // An input goes where it is wanted, so any other source is the better reason.
  const OriginAttr source = std::ranges::min(
      src.getOrigins(), {}, [](OriginAttr each) { return each.getLabel() == kInferredInput; });
  return fmt::format("{}, and it is computed from {} there", leads, party(source.getLabel()));
}

void explain(Location location, const std::string& subject, MeshSet use, MeshSet src,
             bool is_input) {
  const SmallVector<StringAttr> meshes = namesOf(use);
  for (const StringAttr mesh : meshes) {
    const bool is_moved = is_input ? mesh != meshes.front() : src && !entryOf(src, mesh);
    const char* verb = !is_moved  ? "is on"
                       : is_input ? "is transferred to"
                                  : "has its operands transferred to";
    mlir::emitRemark(
        location, fmt::format("{} {} {}, because {}", subject, verb, mesh,
                              reason(entryOf(use, mesh), is_input ? nullptr : entryOf(src, mesh))));
  }
}

}  // namespace

void explainMeshes(ModuleOp module) {
  const Analysis analysis(module);
  for (FuncOp function : mpmdFunctions(module)) {
    for (const BlockArgument input :
         function.isPublic() ? function.getArguments() : Block::BlockArgListType()) {
      const std::string subject = fmt::format("input {}", input.getArgNumber());
      if (meshOf(input)) {
        mlir::emitRemark(
            input.getLoc(),
            fmt::format("{} is on {}, because {}", subject, meshOf(input),
                        input.use_empty() ? "nothing uses it"
                                          : "it is assigned or constrained to be there"));
      } else {
        explain(input.getLoc(), subject, analysis.useOf(input), nullptr, true);
      }
    }
    for (Operation* op : placeableOps(function.front())) {
      if (auto fragment = dyn_cast<FragmentOp>(op); fragment && !isInferred(fragment)) {
        mlir::emitRemark(op->getLoc(),
                         fmt::format("\"{}\" is on {}, because it is assigned there",
                                     cast<UserOriginAttr>(fragment.getOrigin()[0]).getName(),
                                     fragment.getMeshName()));
      } else if (isMeshless(op) && !isNegligible(op)) {
        explain(op->getLoc(), fmt::format("`{}`", op->getName().getStringRef()),
                analysis.uses.of(op), analysis.sources.of(op), false);
      }
    }
  }
}

}  // namespace tpusim::mpmd
