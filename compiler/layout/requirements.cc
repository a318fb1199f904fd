#include "compiler/layout/requirements.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "isa/instruction.h"

namespace tpusim::compiler {

constexpr int kLanes = isa::TensorCore::kLanes;

Layout layoutIn(Operation* op, StringRef name, Value value, int sublanes) {
  const auto text = op->getAttrOfType<mlir::StringAttr>(name);
  const std::optional<Layout> layout = text ? Layout::parse(text.getValue()) : std::nullopt;
  const Shape shape = shapeOf(value.getType());
  if (!layout || !layout->suits(shape, bitsOf(value.getType(), op), sublanes))
    failAt(op, ErrorKind::kInput,
           fmt::format("{} is missing, or is no layout for this vector", name.str()));
  return layout->fittedTo(shape);
}

Layout layoutOf(Operation* op, int sublanes) {
  return layoutIn(op, tpu::kLayoutAttr, op->getResult(0), sublanes);
}

/// How many of the last axes lie inside a line.
static size_t axesInLine(const isa::Buffer& buffer) {
  return isa::packingOf(buffer.type.format) > 1 ? buffer.tiling.axes
                                                : std::min(buffer.tiling.axes, 1);
}

bool splitsLines(const RefView& view) {
  return llvm::any_of(ArrayRef(view.axes).take_back(axesInLine(view.buffer)),
                      [](const ViewAxis& axis) { return axis.stride != 1; });
}

RefView withoutGaps(RefView view) {
  for (ViewAxis& axis : llvm::MutableArrayRef(view.axes).take_back(axesInLine(view.buffer)))
    axis.size = (axis.size - 1) * std::exchange(axis.stride, 1) + 1;
  return view;
}

RowMode rowModeOf(const RefView& view) {
  const isa::Buffer& buffer = view.buffer;
  if (buffer.type.shape.back() <= kLanes) return RowMode::kLinear;
  const bool single =
      view.axes[view.axes.size() - 2].size == 1 && isa::bitsOf(buffer.type.format) == 32;
  return single ? RowMode::kSingle : RowMode::kTiles;
}

Layout layoutOfAccess(const RefView& view, int sublanes, Operation* user) {
  const isa::Buffer& buffer = view.buffer;
  if (buffer.space != isa::Space::kVmem || buffer.tiling.axes == 0)
    unsupported(user, "a vector access outside tiled VMEM");
  if (llvm::any_of(view.axes, [](const ViewAxis& axis) { return axis.stride < 0; }))
    unsupported(user, "a negative stride");
  const int bits = isa::bitsOf(buffer.type.format);
  const int packing = 32 / bits;
  const auto named = [](const ViewAxis& axis) { return axis.size > 1 ? axis.shown_as : kNoAxis; };
  const auto within = [](const ViewAxis& axis, int step) {
    return static_cast<int>(axis.offset & (step - 1));
  };

  const ViewAxis& columns = view.axes.back();

  if (buffer.tiling.axes == 1) {
    Layout layout = Layout::tiled(bits, sublanes, 1, {kNoAxis, named(columns)});
    layout.offsets[kColumns] = within(columns, kLanes * packing);
    return layout;
  }

  const ViewAxis& rows = view.axes[view.axes.size() - 2];

  const Pair axes = {named(rows), named(columns)};
  const RowMode mode = rowModeOf(view);
  Layout layout =
      Layout::tiled(bits, sublanes, mode == RowMode::kSingle ? 1 : buffer.tiling.rows, axes);
  if (mode == RowMode::kLinear || rows.stride != 1) {
    layout = Layout::native(bits, sublanes, axes);
    layout.offsets[kRows] = within(rows, packing);
  } else if (mode == RowMode::kTiles) {
    layout.offsets[kRows] = within(rows, buffer.tiling.rows);
  }
  layout.offsets[kColumns] = within(columns, kLanes);
  return layout;
}

bool loadsReplicatedRow(const RefView& view, int sublanes) {
  const isa::Buffer& buffer = view.buffer;
  return buffer.tiling.axes == 2 && buffer.tiling.rows == sublanes &&
         isa::bitsOf(buffer.type.format) == 32 && !splitsLines(view) &&
         view.axes[view.axes.size() - 2].size == 1 && view.axes.back().size <= kLanes;
}

bool canAccess(const RefView& view, const Layout& layout, Operation* user) {
  const Layout usual = layoutOfAccess(view, layout.sublanes(), user);
  if (view.buffer.tiling.axes != 2 || splitsLines(view)) return layout == usual;
  const int packing = 32 / layout.bits;
  return layout.axes == usual.axes && !layout.isReplicated() &&
         layout.map.dividedBy(Layout::run(kColumns, kLanes) * Layout::run(kRows, packing)) &&
         (layout.offsets[kRows] - usual.offsets[kRows]) % packing == 0 &&
         (layout.offsets[kColumns] - usual.offsets[kColumns]) % kLanes == 0;
}

vector::ShapeCastOp reshapeReadBy(Operation* load, int sublanes) {
  if (!load || load->getNumResults() != 1 || !load->hasOneUse()) return {};
  auto reshape = dyn_cast<vector::ShapeCastOp>(*load->user_begin());
  if (!reshape || reshape->getBlock() != load->getBlock()) return {};
  const Shape from = shapeOf(reshape.getSource().getType());
  const Shape to = shapeOf(reshape.getType());
  const int packing = 32 / bitsOf(reshape.getType(), load);
  if (from.size() < 3 || to.size() < 2 || from.back() != to.back() || from.back() == 1) return {};
  const int64_t run = from[from.size() - 2];
  const int64_t rows = to[to.size() - 2];
  const int64_t strips = int64_t{sublanes} * packing;
  if (run % packing != 0 || run % strips == 0 || rows == run || rows % strips != 0) return {};

  const std::optional<Access> access = accessOf(load);
  if (!access || access->view.buffer.tiling.axes != 2 || splitsLines(access->view)) return {};
  const Layout usual = layoutOfAccess(access->view, sublanes, load);
  const int last = static_cast<int>(from.size()) - 1;
  const bool keeps_words = usual.axes[kColumns] == last && usual.offsets[kColumns] == 0 &&
                           (packing == 1 || usual.axes[kRows] == last - 1) &&
                           usual.offsets[kRows] % packing == 0;
  return keeps_words ? reshape : vector::ShapeCastOp();
}

MatmulLayouts layoutsOf(tpu::MatmulOp matmul, int sublanes) {
  const tpu::DotDimensionsAttr dims = matmul.getDimensions();
  const auto last = [](ArrayRef<int64_t> axes) {
    return axes.empty() ? kNoAxis : static_cast<int>(axes.back());
  };
  const auto native = [&](Value value, int rows, int columns) {
    return Layout::native(bitsOf(value.getType(), matmul), sublanes, {rows, columns})
        .fittedTo(shapeOf(value.getType()));
  };
  const int rank = static_cast<int>(matmul.getType().getRank());
  const int rhs_free = static_cast<int>(dims.getRhsFree().size());
  return {.lhs = native(matmul.getLhs(), last(dims.getLhsFree()), last(dims.getLhsContracting())),
          .rhs = native(matmul.getRhs(), last(dims.getRhsContracting()), last(dims.getRhsFree())),
          .rhs_transposed =
              native(matmul.getRhs(), last(dims.getRhsFree()), last(dims.getRhsContracting())),
          .result = native(matmul, dims.getLhsFree().empty() ? kNoAxis : rank - rhs_free - 1,
                           rhs_free == 0 ? kNoAxis : rank - 1)};
}

}  // namespace tpusim::compiler
