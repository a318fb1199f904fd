// The pass `tpu-check-alignment`. It refuses a kernel that breaks a rule which every version of the
// real compiler has. It only warns about a restriction that some versions have.
#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/memory/divisibility.h"
#include "compiler/memory/ref_view.h"

namespace tpusim::compiler {

#define GEN_PASS_DEF_CHECKALIGNMENTPASS
#include "compiler/common/passes.h.inc"

namespace {

constexpr int kLanes = isa::TensorCore::kLanes;

/// Sizes need only be multiples of this, however tall the tile.
constexpr int64_t kSizeStep = 8;

bool isOneTileOfWords(const isa::Buffer& buffer) {
  return isa::bitsOf(buffer.type.format) == 32 && buffer.type.shape.back() <= kLanes;
}

/// The elements of one line along the last axis.
int64_t lineLength(const isa::Buffer& buffer) {
  return buffer.tiling.axes == 1 ? kLanes * isa::packingOf(buffer.type.format) : kLanes;
}

//===-- Loads and stores ---------------------------------------------------===//

bool isAligned(const ViewAxis& axis, int64_t step) {
  return !axis.index || mlir::getConstantIntValue(axis.index) || isProvenMultiple(axis.index, step);
}

void requireAligned(Operation* op, const ViewAxis& axis, int64_t step) {
  if (isAligned(axis, step)) return;
  const std::string rotate = fmt::format(
      "load {0} more elements from the multiple of {0} below it, or from the last such start that "
      "keeps the load in bounds, and bring the part that you want to the front with pltpu.roll",
      step);
  const std::string pad =
      fmt::format("pad the array so that each piece starts at a multiple of {}", step);
  const std::string remedy =
      remainderOf(axis.index, step)
          ? fmt::format("Either {}; or {}.", rotate, pad)
          : fmt::format(
                "If it always is, say so with pl.multiple_of(index, {}). If not, {}; or {}.", step,
                rotate, pad);
  refuse(op, "E2003",
         fmt::format("cannot statically prove that index in dimension {} is a multiple of {}\n  {}",
                     axis.index_position, step, explain(axis.index, step)),
         remedy);
}

void checkAccess(Operation* op, const RefView& view) {
  const isa::Buffer& buffer = view.buffer;
  if (buffer.space != isa::Space::kVmem) return;
  const ViewAxis& columns = view.axes.back();
  if (buffer.tiling.axes == 2) {
    const ViewAxis& rows = view.axes.end()[-2];
    const bool is_one_row = rows.size == 1 && isa::bitsOf(buffer.type.format) == 32;
    if (llvm::isa<tpu::StridedLoadOp, tpu::StridedStoreOp>(op) &&
        buffer.type.shape.back() > kLanes) {
      mayRefuse(op, "The last dim size is not 128 in original base memref",
                "Keep strided data in a buffer that is 128 wide");
    }
    if (!is_one_row && !isOneTileOfWords(buffer)) requireAligned(op, rows, buffer.tiling.rows);
    if (is_one_row && !isOneTileOfWords(buffer) && columns.size <= kLanes &&
        !isAligned(rows, buffer.tiling.rows)) {
      mayRefuse(op, "dynamic load with unaligned indices", "Access the whole row");
    }
  }
  requireAligned(op, columns, lineLength(buffer));
  const int64_t tile = int64_t{kLanes} * buffer.tiling.rows;
  if (buffer.tiling.axes == 1 && !isAligned(columns, tile)) {
    mayRefuse(
        op,
        fmt::format("cannot statically prove that index in dimension 0 is a multiple of {}", tile),
        "Give the array a second axis of 128");
  }
}

//===-- Slices -------------------------------------------------------------===//

struct Violation {
  const char* phrase;
  std::string detail;
};

std::optional<Violation> violationOf(tpu::SliceOp slice, const ViewAxis& axis, int64_t tile,
                                     int64_t line) {
  const Value start = slice.getStarts()[axis.shown_as];
  const bool is_static = !axis.dynamic_size;
  // JAX's own tests copy windows that are smaller than a tile. We assume that these are the only
  // such windows that are allowed.
  if (is_static && axis.size >= line && axis.size < tile &&
      std::has_single_bit(static_cast<uint64_t>(axis.size)))
    tile = axis.size;
  if (!isProvenMultiple(start, tile)) {
    return Violation{"Offsets along tiled dimensions must be aligned to tiles",
                     fmt::format("The offset in dimension {} must be a multiple of {}. {}",
                                 axis.shown_as, tile, explain(start, tile))};
  }
  const int64_t step = line >= kLanes ? line : std::min(tile, kSizeStep);
  const bool is_whole =
      is_static && axis.size == slice.getInput().getType().getDimSize(axis.shown_as);
  if (is_whole || (is_static ? axis.size % step == 0 : isProvenMultiple(axis.dynamic_size, step)))
    return std::nullopt;
  return Violation{
      "Slice sizes along tiled dimensions must be aligned to tiles",
      fmt::format("The size in dimension {} must be all of it, or a proven multiple of {}.",
                  axis.shown_as, step)};
}

bool isCopied(Value ref) {
  return llvm::any_of(ref.getUsers(), [](Operation* user) {
    return llvm::isa<tpu::EnqueueDmaOp>(user) || (isView(user) && isCopied(user->getResult(0)));
  });
}

void checkSlice(tpu::SliceOp slice) {
  const RefView view = viewOf(slice, slice);
  const isa::Buffer& buffer = view.buffer;
  for (int back = buffer.tiling.axes; back > 0; --back) {
    const ViewAxis& axis = view.axes.end()[-back];
    if (axis.shown_as < 0 || (back == 2 && isOneTileOfWords(buffer))) continue;
    const int64_t line = back == 2 ? isa::packingOf(buffer.type.format) : lineLength(buffer);
    const std::optional<Violation> violation =
        violationOf(slice, axis, back == 2 ? buffer.tiling.rows : line, line);
    if (!violation) continue;
    // Where the closed compiler applies the rule is known only for copies.
    if (!isCopied(slice))
      return mayRefuse(slice, violation->phrase,
                       "Index the whole reference instead of a view of it");
    refuse(slice, "", fmt::format("{}\n  {}", violation->phrase, violation->detail),
           "Copy an aligned window and pick from it, give the rows a leading axis of their own, or "
           "promise the alignment with pl.multiple_of.");
  }
}

//===-- Blocks -------------------------------------------------------------===//

/// From JAX 0.12.2 on, the pipeline's copies retile a block of 1, 2 or 4 rows that fills whole
/// words. Earlier versions of Pallas refuse such a block themselves.
bool isRetiled(int64_t rows, const isa::Buffer& array) {
  return rows < kSizeStep && std::has_single_bit(static_cast<uint64_t>(rows)) &&
         rows >= isa::packingOf(array.type.format);
}

/// Whether a block of so few rows may be allowed: some compiler is known to accept it, or at least
/// none is known to refuse it.
bool maySplitTiles(int64_t rows, const isa::Buffer& array) {
  const int packing = isa::packingOf(array.type.format);
  // Tiles this tall occur only on a chip with more sublanes, whose rule is not public.
  if (array.tiling.rows > kSizeStep * packing) return true;
  // Blocks of 8 rows of bf16 are known to be refused only for matrices that are wider than one
  // tile. They have run on a narrower matrix, and production kernels take them from arrays of three
  // axes.
  const Shape& shape = array.type.shape;
  return packing == 2 && rows % kSizeStep == 0 && (shape.size() > 2 || shape.back() <= kLanes);
}

void checkWindow(tpu::EnqueueDmaOp copy) {
  isa::Buffer array = viewOf(copy.getSource(), copy).buffer;
  isa::Buffer window = viewOf(copy.getTarget(), copy).buffer;
  if (array.space != isa::Space::kHbm) std::swap(array, window);
  if (window.space != isa::Space::kVmem || array.tiling.axes != 2 || window.tiling.axes != 2)
    return;
  const Shape block(window.type.shape.begin() + 1, window.type.shape.end());
  for (const auto& [back, tile] : {std::pair(2, array.tiling.rows), {1, kLanes}}) {
    const int64_t size = block.end()[-back];
    if (size % tile == 0 || size >= array.type.shape.end()[-back]) continue;
    if (back == 2 && isRetiled(size, array)) continue;
    if (back == 2 && maySplitTiles(size, array)) {
      mayRefuse(copy, "is not divisible by tiling evenly",
                fmt::format("Make the block's rows a multiple of {}", tile));
      continue;
    }
    const bool is_input = window.role == isa::Role::kInput;
    refuse(
        copy, "E2002",
        fmt::format("Failed to set window params for {} {}: the block {} of {} is not divisible by "
                    "tiling evenly nor matches the full shape. The array has tiles of ({}, {}).",
                    is_input ? "input" : "output", is_input ? array.input : array.output,
                    isa::ArrayType{array.type.format, block}.str(), array.type.str(),
                    array.tiling.rows, kLanes),
        fmt::format("Make the block's {} a multiple of {}.", back == 2 ? "rows" : "columns", tile));
  }
}

void checkCast(memref::MemorySpaceCastOp cast) {
  const auto type = llvm::cast<MemRefType>(cast.getType());
  const auto named = llvm::dyn_cast_or_null<tpu::MemorySpaceAttr>(type.getMemorySpace());
  const isa::Space actual = viewOf(cast.getSource(), cast).buffer.space;
  if ((named && named.getValue() == tpu::MemorySpace::any) || spaceOf(type, cast) == actual) return;
  refuse(cast, "",
         fmt::format("this reference is in {}, and cannot be cast to {}.", isa::nameOf(actual),
                     isa::nameOf(spaceOf(type, cast))),
         "Guard the cast with pltpu.has_memory_space.");
}

/// The one rule that SparseCores are known to share: with a TensorCore's tiles, a slice of a matrix
/// in HBM takes whole tiles of columns. A narrower slice within one tile is assumed to be allowed.
void checkSparseCoreSlice(tpu::SliceOp slice) {
  const MemRefType whole = slice.getInput().getType();
  if (whole.getRank() < 2 || spaceOf(whole, slice) != isa::Space::kHbm) return;
  const int64_t size = slice.getType().getShape().back();
  if (size <= kLanes || size % kLanes == 0 || size == whole.getShape().back()) return;
  refuse(slice, "",
         fmt::format("Slice sizes along tiled dimensions must be aligned to tiles. The size in "
                     "dimension {} is {}, and must be a multiple of {}.",
                     whole.getRank() - 1, size, kLanes),
         fmt::format("Pad the array so that each slice has a multiple of {} columns, or set "
                     "use_tc_tiling_on_sc=False.",
                     kLanes));
}

void check(func::FuncOp kernel) {
  requireTiles(kernel);
  if (kernel->hasAttr(tpu::kGeneratedAttr)) return;
  kernel.walk([&](Operation* op) {
    if (isOnSubcore(op)) {
      auto slice = dyn_cast<tpu::SliceOp>(op);
      if (slice && kernel->hasAttr(tpu::kTensorCoreTilesAttr)) checkSparseCoreSlice(slice);
    } else if (!op->getParentOfType<tpu::BodyOp>()) {
      if (auto copy = dyn_cast<tpu::EnqueueDmaOp>(op)) checkWindow(copy);
    } else if (auto slice = dyn_cast<tpu::SliceOp>(op)) {
      checkSlice(slice);
    } else if (auto cast = dyn_cast<memref::MemorySpaceCastOp>(op)) {
      checkCast(cast);
    } else if (isView(op)) {
      viewOf(op->getResult(0), op);  // It warns of what it cannot vouch for.
    } else if (const std::optional<Access> access = accessOf(op)) {
      checkAccess(op, access->view);
    }
  });
}

struct CheckAlignmentPass : impl::CheckAlignmentPassBase<CheckAlignmentPass> {
  void runOnOperation() override {
    if (mlir::failed(reportingErrors(
            getOperation(), [&] { llvm::for_each(importedKernels(getOperation()), check); })))
      signalPassFailure();
  }
};

}  // namespace
}  // namespace tpusim::compiler
