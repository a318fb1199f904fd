#include "compiler/program/ir/ir.h"

#include "compiler/program/program_dialect.cc.inc"
#include "compiler/program/program_enums.cc.inc"

#define GET_OP_CLASSES
#include "compiler/program/program_ops.cc.inc"

namespace tpusim::program {
namespace {

void collectBlocks(Block& block, SmallVector<Block*>& blocks) {
  for (Operation& op : block) {
    if (!isa<hlo::WhileOp, hlo::CaseOp, FragmentOp>(op)) continue;
    for (mlir::Region& region : op.getRegions()) collectBlocks(region.front(), blocks);
  }
  blocks.push_back(&block);
}

}  // namespace

void ProgramDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/program/program_ops.cc.inc"
      >();
}

func::FuncOp mainOf(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  if (!main || !main.getBody().hasOneBlock()) badInput("the module needs a @main of one block");
  return main;
}

SmallVector<Block*> programBlocksOf(ModuleOp module) {
  SmallVector<Block*> blocks;
  collectBlocks(mainOf(module).front(), blocks);
  return blocks;
}

int storedBitsOf(Type element) {
  return element.isInteger(1) ? 8 : static_cast<int>(element.getIntOrFloatBitWidth());
}

Sizes pick(ArrayRef<int64_t> list, ArrayRef<int64_t> positions) {
  return llvm::map_to_vector(positions, [&](int64_t position) { return list[position]; });
}

Sizes joined(std::initializer_list<ArrayRef<int64_t>> lists) {
  Sizes all;
  for (const ArrayRef<int64_t> list : lists) llvm::append_range(all, list);
  return all;
}

Sizes stridesOf(ArrayRef<int64_t> shape) {
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

bool isElementwise(Operation* op) {
  return hlo::isElementwise(op) || isa<hlo::CompareOp, hlo::ReducePrecisionOp>(op);
}

bool isView(Operation* op) {
  return isa<hlo::BroadcastInDimOp, hlo::ReshapeOp, hlo::TransposeOp, hlo::SliceOp,
             hlo::DynamicSliceOp, hlo::ReverseOp, WindowsOp, SlabsOp>(op);
}

bool isGenerator(Operation* op) {
  return isa<hlo::IotaOp, EmptyOp>(op) || (isa<hlo::ConstantOp>(op) && splatOf(op->getResult(0)));
}

bool isPallasCall(Operation* op) {
  auto call = dyn_cast<hlo::CustomCallOp>(op);
  return call && call.getCallTargetName() == "tpu_custom_call";
}

mlir::TypedAttr splatOf(Value array) {
  if (auto broadcast = array.getDefiningOp<hlo::BroadcastInDimOp>())
    return splatOf(broadcast.getInput());
  auto constant = array.getDefiningOp<hlo::ConstantOp>();
  const auto values = constant ? dyn_cast<mlir::SplatElementsAttr>(constant.getValue()) : nullptr;
  return values && !values.empty()
             ? dyn_cast<mlir::TypedAttr>(values.getSplatValue<mlir::Attribute>())
             : nullptr;
}

std::optional<int64_t> integerOf(Value array) {
  const auto integer = llvm::dyn_cast_or_null<mlir::IntegerAttr>(splatOf(array));
  if (!integer) return std::nullopt;
  const bool is_signed = !integer.getType().isUnsignedInteger() && !integer.getType().isInteger(1);
  return is_signed ? integer.getValue().getSExtValue()
                   : static_cast<int64_t>(integer.getValue().getZExtValue());
}

Value storageOf(Value value) {
  while (auto reshape = value.getDefiningOp<hlo::ReshapeOp>()) value = reshape.getInput();
  return value;
}

void replace(Operation* op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

}  // namespace tpusim::program
