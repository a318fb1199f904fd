#include "compiler/mpmd/read/operations.h"

#include "compiler/mpmd/read/read.h"
#include "compiler/tile/lookup.h"

namespace tpusim::mpmd {
namespace {

namespace hlo = stablehlo;
using isa::Format;
using tile::Id;

Shape shapeOf(ArrayRef<int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

template <typename Printable>
std::string textOf(Printable printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

Format formatOf(Type type) {
  if (const auto integer = dyn_cast<mlir::IntegerType>(type))
    return isa::integerFormat(integer.getWidth(), !integer.isUnsigned());
  return llvm::TypeSwitch<Type, Format>(type)
      .Case([](mlir::Float32Type) { return Format::kF32; })
      .Case([](mlir::BFloat16Type) { return Format::kBf16; })
      .Case([](mlir::Float8E4M3FNType) { return Format::kE4m3fn; })
      .Case([](mlir::Float8E5M2Type) { return Format::kE5m2; })
      .Case([](mlir::Float8E4M3B11FNUZType) { return Format::kE4m3b11fnuz; })
      .Case([](mlir::Float4E2M1FNType) { return Format::kE2m1; })
      .Case([](mlir::Float8E8M0FNUType) { return Format::kE8m0; })
      .Default(Format::kNone);
}

uint32_t wideWordOf(mlir::Attribute scalar, tile::Element element) {
  if (const auto real = dyn_cast<mlir::FloatAttr>(scalar))
    return isa::wordOf(real.getValue().convertToFloat());
  const llvm::APInt integer = cast<mlir::IntegerAttr>(scalar).getValue();
  return isa::isSigned(element.format) && !element.is_bool ? integer.getSExtValue()
                                                           : integer.getZExtValue();
}

/// As a host array has them.
std::string bytesOf(mlir::DenseElementsAttr values, tile::Element element) {
  std::string bytes;
  const auto append = [&](const llvm::APInt& bits) {
    const uint32_t code = bits.getZExtValue();
    bytes.append(reinterpret_cast<const char*>(&code), isa::hostBytesOf(element.format));
  };
  if (isa::isFloat(element.format)) {
    for (const llvm::APFloat& value : values.getValues<llvm::APFloat>())
      append(value.bitcastToAPInt());
  } else {
    llvm::for_each(values.getValues<llvm::APInt>(), append);
  }
  return bytes;
}

std::string precisionOf(mlir::ArrayAttr precisions, hlo::DotAlgorithmAttr algorithm) {
  constexpr const char* kNames[] = {"bf16", "bf16x3", "fp32"};
  if (algorithm) {
    const int64_t passes = algorithm.getNumPrimitiveOperations();
    return kNames[passes > 3 || algorithm.getLhsPrecisionType().getIntOrFloatBitWidth() > 16 ? 2
                  : passes > 1                                                               ? 1
                                                                                             : 0];
  }
  hlo::Precision highest = hlo::Precision::DEFAULT;
  for (const mlir::Attribute each :
       precisions ? precisions.getValue() : ArrayRef<mlir::Attribute>())
    highest = std::max(highest, cast<hlo::PrecisionAttr>(each).getValue());
  return kNames[static_cast<int>(highest)];
}

/// A module that holds just this kernel.
std::string moduleOf(hlo::CustomCallOp call) {
  OpBuilder builder(call.getContext());
  const mlir::OwningOpRef<FuncOp> main =
      FuncOp::create(call.getLoc(), "main",
                     builder.getFunctionType(call.getOperandTypes(), call.getResultTypes()));
  builder.setInsertionPointToEnd(main.get().addEntryBlock());
  Operation* copy = builder.clone(*call);
  copy->setOperands(main.get().getArguments());
  mlir::func::ReturnOp::create(builder, call.getLoc(), copy->getResults());
  // Without the callers in its location, equal kernels have equal text.
  const isa::Site site = siteOf(call.getLoc());
  main.get().walk([&](Operation* op) {
    op->setLoc(mlir::FileLineColLoc::get(call.getContext(), site.file, site.line, 0));
  });
  for (BlockArgument argument : main.get().getArguments()) argument.setLoc(copy->getLoc());
  std::string text;
  llvm::raw_string_ostream stream(text);
  main.get().print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text;
}

}  // namespace

std::optional<tile::NamedSharding> namedSharding(mlir::Attribute attribute) {
  const auto sharding = llvm::dyn_cast_if_present<sdy::ShardingAttr>(attribute);
  if (!sharding) return std::nullopt;
  tile::NamedSharding named;
  for (const sdy::DimShardingAttr dim : sharding.getDims()) {
    named.emplace_back();
    for (const sdy::AxisRefAttr axis : dim.getAxes()) {
      named.back().push_back(axis.getSize() == 0 ? axis.getName().str()
                                                 : fmt::format("{}:({}){}", axis.getName(),
                                                               axis.getPreSize(), axis.getSize()));
    }
  }
  return named;
}

void OperationReader::unsupported(const std::string& what) const {
  tile::unsupportedAt(builder_.site(), what);
}

tile::Node OperationReader::nodeFor(tile::Op op, Type type) const {
  const auto tensor = dyn_cast<RankedTensorType>(withoutMesh(type));
  if (tensor && tensor.hasStaticShape() && tensor.getNumElements() > 0) {
    const Type scalar = tensor.getElementType();
    const tile::Element element =
        scalar.isInteger(1) ? tile::kBool : tile::Element{formatOf(scalar)};
    if (element.format != Format::kNone)
      return {.op = op, .element = element, .shape = shapeOf(tensor.getShape())};
  }
  unsupported(fmt::format("a value of type {}", textOf(withoutMesh(type))));
}

Id OperationReader::shard(Id value, const std::optional<tile::NamedSharding>& sharding) {
  if (!sharding) return value;
  return builder_.add({.op = tile::Op::kPlace,
                       .operands = {value},
                       .element = graph_[value].element,
                       .shape = graph_[value].shape,
                       .sharding = sharding});
}

std::vector<Id> OperationReader::read(Operation* op, const std::vector<Id>& operands) {
  auto call = dyn_cast<hlo::CustomCallOp>(op);
  if (call && call.getCallTargetName() == "tpu_custom_call") {
    builder_.add({.op = tile::Op::kPallas,
                  .operands = operands,
                  .text = moduleOf(call),
                  .number = op->getNumResults()});
    std::vector<Id> results;
    for (const Type type : op->getResultTypes())
      results.push_back(builder_.add(nodeFor(tile::Op::kResult, type)));
    return results;
  }
  if (isa<hlo::BarrierOp, sdy::ShardingGroupOp>(op)) return operands;
  if (call) unsupported(fmt::format("the custom call @{}", call.getCallTargetName()));
  if (op->getNumResults() != 1)
    unsupported(fmt::format("`{}` with {} results", builder_.site().what, op->getNumResults()));
  return {valueOf(op, operands)};
}

/// StableHLO moves a window that reaches past the end back inside.
Index OperationReader::startOf(ArrayRef<Id> starts, const Shape& window, const Shape& whole) const {
  Index index;
  for (const auto [start, size, limit] : llvm::zip(starts, window, whole)) {
    const tile::Node& node = graph_[start];
    if (node.op != tile::Op::kFill && size != limit)
      unsupported("a slice whose position depends on the inputs");
    const int64_t position =
        isa::isSigned(node.element.format) ? int64_t{static_cast<int32_t>(node.word)} : node.word;
    index.push_back(std::clamp<int64_t>(position, 0, limit - size));
  }
  return index;
}

Id OperationReader::constant(hlo::ConstantOp op, tile::Node node) {
  const auto values = dyn_cast<mlir::DenseElementsAttr>(op.getValue());
  if (!values) unsupported("a constant whose elements are not in the file");
  if (values.isSplat())
    return builder_.fill(node.element, node.shape,
                         wideWordOf(values.getSplatValue<mlir::Attribute>(), node.element));
  node.text = bytesOf(values, node.element);
  return builder_.add(std::move(node));
}

Id OperationReader::roundTo(hlo::ReducePrecisionOp op, Id value, const tile::Node& result) {
  const llvm::fltSemantics& own =
      cast<mlir::FloatType>(op.getType().getElementType()).getFloatSemantics();
  const uint32_t mantissa = llvm::APFloat::semanticsPrecision(own) - 1;
  const uint32_t exponent = isa::bitsOf(result.element.format) - 1 - mantissa;
  const bool is_own = op.getExponentBits() >= exponent && op.getMantissaBits() >= mantissa;
  if (!is_own && (op.getExponentBits() != 8 || op.getMantissaBits() != 7))
    unsupported("`reduce_precision` to other than bf16");
  value = builder_.map("convert", {value}, is_own ? result.element : tile::Element{Format::kBf16},
                       result.shape);
  return is_own ? value : builder_.map("convert", {value}, result.element, result.shape);
}

Id OperationReader::gather(hlo::GatherOp op, const std::vector<Id>& in, const tile::Node& result) {
  const hlo::GatherAxesAttr axes = op.getDimensionNumbers();
  if (graph_[in[0]].element != result.element) unsupported("a gather that changes the type");
  return tile::gather(builder_, graph_, in[0], in[1],
                      {shapeOf(axes.getOffsetDims()), shapeOf(axes.getCollapsedSliceDims()),
                       shapeOf(axes.getStartIndexMap()), shapeOf(axes.getOperandBatchingDims()),
                       shapeOf(axes.getStartIndicesBatchingDims()), axes.getIndexVectorDim()},
                      result.shape);
}

Id OperationReader::scatter(hlo::ScatterOp op, const std::vector<Id>& in) {
  const hlo::ScatterAxesAttr axes = op.getScatterDimensionNumbers();
  Operation* combiner = hlo::combinerOf(op.getBody());
  if (in.size() != 3 || !combiner || combiner->getName().stripDialect() != "add" ||
      op.getOperand(0).getType() != op.getResult(0).getType() ||
      graph_[in[0]].element != graph_[in[2]].element)
    unsupported("a scatter that does not add");
  return tile::scatterAdd(
      builder_, graph_, in[0], in[1], in[2],
      {shapeOf(axes.getUpdateWindowDims()), shapeOf(axes.getInsertedWindowDims()),
       shapeOf(axes.getScatterDimsToOperandDims()), shapeOf(axes.getInputBatchingDims()),
       shapeOf(axes.getScatterIndicesBatchingDims()), axes.getIndexVectorDim()});
}

Id OperationReader::valueOf(Operation* op, const std::vector<Id>& in) {
  tile::Node result = nodeFor(tile::Op::kLiteral, op->getResult(0).getType());
  const Shape& shape = result.shape;
  tile::GraphBuilder& b = builder_;
  if (hlo::isElementwise(op)) {
    if (op->getName().stripDialect() == "bitcast_convert" && graph_[in[0]].shape != shape)
      unsupported("a bitcast to another width");
    return b.map(op->getName().stripDialect().str(), in, result.element, shape);
  }
  return llvm::TypeSwitch<Operation*, Id>(op)
      .Case([&](hlo::ConstantOp own) { return constant(own, result); })
      .Case([&](hlo::IotaOp own) {
        result.op = tile::Op::kIota;
        result.number = own.getIotaDimension();
        return b.add(result);
      })
      .Case([&](hlo::CompareOp own) {
        if (own.getCompareType() == hlo::Ordering::TOTALORDER)
          unsupported("a comparison in total order");
        return b.map(stringifyEnum(own.getComparisonDirection()).str(), in, result.element, shape);
      })
      .Case([&](hlo::ReducePrecisionOp own) { return roundTo(own, in[0], result); })
      .Case([&](hlo::BroadcastInDimOp own) {
        return b.broadcast(in[0], shapeOf(own.getBroadcastDimensions()), shape);
      })
      .Case([&](hlo::ReshapeOp) { return b.reshape(in[0], shape); })
      .Case([&](hlo::TransposeOp own) {
        return b.transpose(in[0], shapeOf(own.getPermutation()), own.getInput().hasOneUse());
      })
      .Case([&](hlo::ReverseOp own) {
        return llvm::accumulate(own.getDimensions(), in[0],
                                [&](Id value, int64_t axis) { return b.reverse(value, axis); });
      })
      .Case([&](hlo::SliceOp own) {
        return b.stridedSlice(in[0], shapeOf(own.getStartIndices()), shape,
                              shapeOf(own.getStrides()));
      })
      .Case([&](hlo::ConcatenateOp own) { return b.concat(in, own.getDimension()); })
      .Case([&](hlo::PadOp own) {
        return b.pad(in[0], in[1], shapeOf(own.getEdgePaddingLow()),
                     shapeOf(own.getEdgePaddingHigh()), shapeOf(own.getInteriorPadding()));
      })
      .Case([&](hlo::DynamicSliceOp) {
        return b.slice(in[0], startOf(ArrayRef(in).drop_front(), shape, graph_[in[0]].shape),
                       shape);
      })
      .Case([&](hlo::DynamicUpdateSliceOp) {
        return b.update(in[0], in[1],
                        startOf(ArrayRef(in).drop_front(2), graph_[in[1]].shape, shape));
      })
      .Case([&](hlo::ReduceOp own) {
        Operation* combiner = hlo::combinerOf(own.getBody());
        if (!combiner || graph_[in[0]].element != result.element)
          unsupported("a reduction by a function of several steps");
        return b.reduce(combiner->getName().stripDialect().str(), in[0], in[1],
                        shapeOf(own.getDimensions()));
      })
      .Case([&](hlo::DotOp own) {
        return b.dot({in[0], {}, Shape(1, graph_[in[0]].rank() - 1)}, {in[1], {}, Shape(1, 0)},
                     result.element,
                     precisionOf(own.getPrecisionConfigAttr(), own.getAlgorithmAttr()));
      })
      .Case([&](hlo::DotGeneralOp own) {
        const hlo::DotAxesAttr axes = own.getDotDimensionNumbers();
        return b.dot({in[0], shapeOf(axes.getLhsBatchingDimensions()),
                      shapeOf(axes.getLhsContractingDimensions())},
                     {in[1], shapeOf(axes.getRhsBatchingDimensions()),
                      shapeOf(axes.getRhsContractingDimensions())},
                     result.element,
                     precisionOf(own.getPrecisionConfigAttr(), own.getAlgorithmAttr()));
      })
      .Case([&](hlo::GatherOp own) { return gather(own, in, result); })
      .Case([&](hlo::ScatterOp own) { return scatter(own, in); })
      .Case<sdy::ShardingConstraintOp, sdy::ReshardOp>(
          [&](auto own) { return shard(in[0], namedSharding(own.getSharding())); })
      .Default([&](Operation*) -> Id { unsupported(fmt::format("`{}`", b.site().what)); });
}

}  // namespace tpusim::mpmd
