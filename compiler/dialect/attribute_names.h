// The attributes that the passes leave for one another. `run-kernel --dump-passes` shows them in
// use.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace tpusim::tpu {

/// On the module: the version of these conventions. A module without it is taken to have the
/// newest.
constexpr llvm::StringLiteral kFormatAttr = "tpu.format";
constexpr int kFormatVersion = 1;
/// On the module, once a pass has made a choice that holds for one generation alone: its name.
constexpr llvm::StringLiteral kDeviceAttr = "tpu.device";

/// On a kernel: the function type of its launch, in tensors. It marks a function as a kernel.
constexpr llvm::StringLiteral kSignatureAttr = "tpu.signature";
/// On a kernel: the name for reports, which need not be unique.
constexpr llvm::StringLiteral kNameAttr = "tpu.name";
/// On a kernel: for each result, the operand whose memory it shares, or -1.
constexpr llvm::StringLiteral kAliasesAttr = "tpu.aliases";
constexpr llvm::StringLiteral kVmemLimitAttr = "tpu.vmem_limit_bytes";
/// On a kernel: its arrays are counted in a whole program's plan of HBM, so the kernel's own check
/// of HBM is skipped.
constexpr llvm::StringLiteral kHbmPlannedAttr = "tpu.hbm_is_planned";
/// On a kernel: its own `xla_mosaic_compat_mode`.
constexpr llvm::StringLiteral kCompatAttr = "tpu.compat_mode";
/// On a kernel: for its reports, a list of [code, message, location].
constexpr llvm::StringLiteral kWarningsAttr = "tpu.warnings";
/// On a kernel, as Mosaic has it: which axes of the grid could be split over cores.
constexpr llvm::StringLiteral kSemanticsAttr = "dimension_semantics";
/// On a kernel that more than one core of a chip runs: how many, or 0 for as many as the chip has.
constexpr llvm::StringLiteral kCoresAttr = "tpu.cores";
/// On a kernel that runs on SparseCores: the three numbers of `isa::Subcores`.
constexpr llvm::StringLiteral kSubcoresAttr = "tpu.subcores";
/// On a `tpu.region` in such a kernel: it is the part that the TensorCore runs.
constexpr llvm::StringLiteral kOnTensorCoreAttr = "tpu.on_tensor_core";
/// On such a kernel: its arrays have a TensorCore's tiles, as `use_tc_tiling_on_sc` asks.
constexpr llvm::StringLiteral kTensorCoreTilesAttr = "tpu.tensor_core_tiles";
/// On such a kernel, once each of its vectors is one vreg.
constexpr llvm::StringLiteral kVectorsSplitAttr = "tpu.vectors_split";
/// On a kernel: which barrier semaphore is its own, and whether it goes without the entry barrier.
constexpr llvm::StringLiteral kCollectiveIdAttr = "tpu.collective_id";
constexpr llvm::StringLiteral kSkipBarrierAttr = "tpu.skip_device_barrier";
/// On a kernel: its `disable_bounds_checks` and `disable_semaphore_checks`.
constexpr llvm::StringLiteral kNoBoundsChecksAttr = "tpu.disable_bounds_checks";
constexpr llvm::StringLiteral kNoSemaphoreChecksAttr = "tpu.disable_semaphore_checks";
/// On a kernel: the arrays that XLA keeps in VMEM, numbering the operands first and then the
/// results. On an argument of a kernel whose grid is expanded: it is such an array, and its window
/// is the whole array.
constexpr llvm::StringLiteral kInVmemAttr = "tpu.in_vmem";
/// On a kernel that compiler/program generated in XLA's place. Mosaic's rules of alignment do not
/// apply to it, and any window of an array in `kInVmemAttr` is copied in no time.
constexpr llvm::StringLiteral kGeneratedAttr = "tpu.generated";
/// Among the parameters of a window of such a kernel: the sizes of the box that it shows of its
/// array. The buffer has the same elements in another shape, and the index map counts elements. It
/// has one more result, which makes the window move whenever it changes.
constexpr llvm::StringLiteral kBoxAttr = "tpu.box";
/// Beside `kBoxAttr`: the box may reach past the end of the array's first axis, and is then cut
/// short.
constexpr llvm::StringLiteral kOverhangsAttr = "tpu.overhangs";
/// On a kernel whose arguments have become whole arrays in HBM.
constexpr llvm::StringLiteral kExpandedAttr = "tpu.grid_expanded";

/// On such an argument: which operand it starts as, and which result it becomes.
constexpr llvm::StringLiteral kOperandAttr = "tpu.operand";
constexpr llvm::StringLiteral kResultAttr = "tpu.result";
/// On such an argument: see `isa::Buffer::on_host`.
constexpr llvm::StringLiteral kOnHostAttr = "tpu.on_host";
/// On an allocation that is part of a union: a number for the union, and one for its group there.
constexpr llvm::StringLiteral kUnionAttr = "tpu.union";
/// On an argument or an allocation: how many axes are tiled, and the rows of a tile.
constexpr llvm::StringLiteral kTilingAttr = "tpu.tiling";

/// On an operation that a pass inserted: why. See `isa::Cause`.
constexpr llvm::StringLiteral kCauseAttr = "tpu.cause";
/// On an operation that compat mode inserted: the rewrite that it is part of, in words.
constexpr llvm::StringLiteral kRewriteAttr = "tpu.rewrite";
/// On an operation that makes a vector: where its elements are. See `Layout`.
constexpr llvm::StringLiteral kLayoutAttr = "tpu.layout";
/// On an operation that could work in several layouts: the one to take in place of Mosaic's choice.
constexpr llvm::StringLiteral kChoiceAttr = "tpu.layout_choice";
/// On a relayout: which two operations disagreed, in words.
constexpr llvm::StringLiteral kReasonAttr = "tpu.reason";

/// On a `cf.assert`: it guards a limit of the simulator's, so failing it is no fault of the
/// kernel's.
constexpr llvm::StringLiteral kLimitAttr = "tpu.limit";

}  // namespace tpusim::tpu
