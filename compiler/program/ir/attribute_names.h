// The attributes that the program compiler's passes leave for one another.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace tpusim::program {

/// On the module: the last of the passes that has run.
constexpr llvm::StringLiteral kStageAttr = "program.stage";
/// On the module: Shardy's propagation has run, so an operation that has no sharding is replicated.
constexpr llvm::StringLiteral kPropagatedAttr = "program.propagated";
/// On the module: the VMEM that a fusion may use, if a flag overrides the device's.
constexpr llvm::StringLiteral kScopedVmemAttr = "program.scoped_vmem_bytes";
/// On the module: how its chips are joined, as `isa::Topology::parse` reads it.
constexpr llvm::StringLiteral kTopologyAttr = "program.topology";
/// On the module: for each mesh, the chip of each device. Without it, device i is chip i.
constexpr llvm::StringLiteral kChipsAttr = "program.chips";
/// On the module of an MPMD program: a list of [name, #sdy.mesh].
constexpr llvm::StringLiteral kNamedMeshesAttr = "program.named_meshes";
/// On a partitioned module: each mesh's shape, with every axis cut into its prime factors.
constexpr llvm::StringLiteral kMeshesAttr = "program.meshes";

/// On an argument of `@main` of an MPMD program: the position of its mesh.
constexpr llvm::StringLiteral kMeshAttr = "program.mesh";
/// On an argument or a result of a partitioned `@main`, and on a transfer: for each axis of the
/// array, the axes of the mesh that split it.
constexpr llvm::StringLiteral kShardingAttr = "program.sharding";
/// On a transfer: the sharding of its operand, in the same form.
constexpr llvm::StringLiteral kSourceShardingAttr = "program.source_sharding";

/// On the operation that does the arithmetic of a dot or a convolution of the user's, and on its
/// fusion and its launch: which of the two it is, and its FLOPs on one device.
constexpr llvm::StringLiteral kKindAttr = "program.kind";
constexpr llvm::StringLiteral kFlopsAttr = "program.flops";
/// On a `while` whose trips can be counted.
constexpr llvm::StringLiteral kTripsAttr = "program.trips";
/// On a fusion: which of its arrays are kept in VMEM, numbering the operands first and then the
/// results. On a launch: which of its results are.
constexpr llvm::StringLiteral kInVmemAttr = "program.in_vmem";
/// The same for the arrays that are in the host's memory.
constexpr llvm::StringLiteral kOnHostAttr = "program.on_host";

/// On a launch: its name in a profile.
constexpr llvm::StringLiteral kNameAttr = "program.name";
/// On a launch: for each result, the operand that it updates in place, or -1.
constexpr llvm::StringLiteral kOverwritesAttr = "program.overwrites";
/// On a launch: for each result, the operands whose memory it may take if nothing else needs them.
constexpr llvm::StringLiteral kReusesAttr = "program.reuses";
/// On a launch that runs in the background: see `plan::Launch::links`.
constexpr llvm::StringLiteral kLinksAttr = "program.links";
/// On the launch of a collective: the smallest box of chips whose traffic repeats across the slice.
/// Only those chips need to be simulated.
constexpr llvm::StringLiteral kCellAttr = "program.cell";
/// On a launch: how many of its last results are only its own scratch.
constexpr llvm::StringLiteral kScratchAttr = "program.scratch";

}  // namespace tpusim::program
