// Parses the entries of the passes' list options. Each parser rejects a malformed entry.
#pragma once

#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {

/// Where something is to go: a mesh, optionally with a stage or a memory kind. It is written "m1",
/// "m1/2" or "m1#pinned_host".
struct Destination {
  std::string mesh;
  std::optional<int64_t> stage;
  std::string memory_kind;

  bool operator==(const Destination&) const = default;
};

/// From entries such as "f@m1/2". Rejects a name that has two destinations.
llvm::StringMap<Destination> parseAssignment(Entries entries, Location location);

/// Parses entries such as "0@m1". `function` has `count` inputs or outputs, and `kind` says which
/// for error messages.
std::map<unsigned, Destination> parseIndexed(Entries entries, FuncOp function, StringRef kind,
                                             unsigned count);

/// Pairs of an input and an output of `function`, from entries such as "0:1".
SmallVector<std::pair<unsigned, unsigned>> parseConstraints(Entries entries, FuncOp function);

/// The type of a tensor at a destination. `subject` and `op` are for the error if the mesh is
/// unknown.
MeshTensorType typeAt(const Destination& destination, Type tensor, Operation* op,
                      const std::string& subject);

}  // namespace tpusim::mpmd
