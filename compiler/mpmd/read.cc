#include "compiler/mpmd/read.h"

#include "compiler/mpmd/edit.h"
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

/// Part of an axis gets a name that no mesh has, so that partitioning reports it.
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

std::string nameOf(FragmentOp fragment) {
  if (isInferred(fragment)) return "inferred";
  const auto names =
      llvm::map_range(fragment.getOrigin().getAsRange<UserOriginAttr>(), [](UserOriginAttr origin) {
        return origin.getName().str() +
               std::string(std::clamp<int64_t>(origin.getTransposes(), 0, 8), '\'');
      });
  const std::optional<int64_t> counter = counterOf(fragment);
  return llvm::join(llvm::to_vector(names), "+") + (counter ? fmt::format("#{}", *counter) : "");
}

class Reader {
 public:
  explicit Reader(FuncOp main) : main_(main), builder_(graph_) {
    for (const NamedMeshAttr named : topologyOf(main).getMeshes()) {
      meshes_[named.getName()] = graph_.meshes.size();
      tile::Mesh& mesh = graph_.meshes.emplace_back(tile::Mesh{named.getName().str()});
      for (const sdy::MeshAxisAttr axis : named.getMesh().getAxes()) {
        mesh.axis_names.push_back(axis.getName().str());
        mesh.shape.push_back(axis.getSize());
      }
    }
  }

  tile::Graph read() && {
    for (const BlockArgument input : main_.getArguments()) {
      tile::Node node = placed(tile::Op::kInput, input, input.getLoc());
      node.number = input.getArgNumber();
      if (!node.sharding)
        node.sharding = namedSharding(main_.getArgAttr(node.number, kShardingAttr));
      graph_.inputs.push_back(values_[input] = builder_.add(std::move(node)));
    }
    for (Operation& op : main_.front().without_terminator()) {
      if (const auto fragment = dyn_cast<FragmentOp>(op)) {
        read(fragment);
      } else if (auto transfer = dyn_cast<TransferOp>(op)) {
        read(transfer);
      } else {
        tile::unsupportedAt(siteOf(op.getLoc()), fmt::format("`{}`", op.getName().getStringRef()));
      }
    }
    for (const Value output : returnOf(main_)->getOperands())
      graph_.outputs.push_back(values_.at(output));
    return std::move(graph_);
  }

 private:
  [[noreturn]] void unsupported(const std::string& what) const {
    tile::unsupportedAt(builder_.site(), what);
  }

  tile::Node nodeFor(tile::Op op, Type type) const {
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

  /// For an input or a transfer.
  tile::Node placed(tile::Op op, Value value, Location location) {
    builder_.moveTo(meshes_.lookup(meshOf(value)), tile::kNoFragment, siteOf(location));
    tile::Node node = nodeFor(op, value.getType());
    const auto type = cast<MeshTensorType>(value.getType());
    if (type.getMemoryKind() && type.getMemoryKind() != "device")
      unsupported(fmt::format("arrays in {} memory", type.getMemoryKind()));
    node.sharding = namedSharding(type.getSharding());
    return node;
  }

  /// What an output is to be sharded as, if `value` is one and that is given.
  std::optional<tile::NamedSharding> shardingAsOutput(Value value) {
    for (OpOperand& use : value.getUses()) {
      if (use.getOwner() == returnOf(main_))
        return namedSharding(main_.getResultAttr(use.getOperandNumber(), kShardingAttr));
    }
    return std::nullopt;
  }

  void read(TransferOp transfer) {
    tile::Node node = placed(tile::Op::kPlace, transfer, transfer.getLoc());
    if (!node.sharding) node.sharding = shardingAsOutput(transfer);
    node.operands = {values_.at(transfer.getTensor())};
    values_[transfer] = builder_.add(std::move(node));
  }

  void read(FragmentOp fragment) {
    const int mesh = meshes_.at(fragment.getMeshNameAttr());
    const int number = graph_.fragments.size();
    graph_.fragments.push_back({nameOf(fragment), mesh,
                                static_cast<int>(counterOf(fragment).value_or(-1)),
                                isBackward(fragment)});
    Block& body = fragment.getRegion().front();
    for (const auto [argument, input] : llvm::zip(body.getArguments(), fragment.getInputs())) {
      const Id id = values_.at(input);
      values_[argument] = id;
    }
    for (Operation& op : body.without_terminator()) {
      isa::Site site = siteOf(op.getLoc());
      if (site.line <= 0) site = siteOf(fragment.getLoc());
      site.what = op.getName().getStringRef();
      builder_.moveTo(mesh, number, site);
      read(&op);
    }
    for (const auto [output, returned] :
         llvm::zip(fragment.getOutputs(), body.back().getOperands())) {
      const Id id = shard(values_.at(returned), shardingAsOutput(output));
      values_[output] = id;
    }
  }

  Id shard(Id value, const std::optional<tile::NamedSharding>& sharding) {
    if (!sharding) return value;
    return builder_.add({.op = tile::Op::kPlace,
                         .operands = {value},
                         .element = graph_[value].element,
                         .shape = graph_[value].shape,
                         .sharding = sharding});
  }

  void read(Operation* op) {
    std::vector<Id> operands;
    for (const Value operand : op->getOperands()) operands.push_back(values_.at(operand));
    auto call = dyn_cast<hlo::CustomCallOp>(op);
    if (call && call.getCallTargetName() == "tpu_custom_call") {
      builder_.add({.op = tile::Op::kPallas,
                    .operands = operands,
                    .text = moduleOf(call),
                    .number = op->getNumResults()});
      for (const Value result : op->getResults())
        values_[result] = builder_.add(nodeFor(tile::Op::kResult, result.getType()));
    } else if (isa<hlo::BarrierOp, sdy::ShardingGroupOp>(op)) {
      for (const auto [result, operand] : llvm::zip(op->getResults(), operands))
        values_[result] = operand;
    } else if (op->getNumResults() == 1 && !call) {
      values_[op->getResult(0)] = valueOf(op, operands);
    } else {
      unsupported(
          call ? fmt::format("the custom call @{}", call.getCallTargetName())
               : fmt::format("`{}` with {} results", builder_.site().what, op->getNumResults()));
    }
  }

  /// StableHLO moves a window that reaches past the end back inside.
  Index startOf(ArrayRef<Id> starts, const Shape& window, const Shape& whole) const {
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

  Id constant(hlo::ConstantOp op, tile::Node node) {
    const auto values = dyn_cast<mlir::DenseElementsAttr>(op.getValue());
    if (!values) unsupported("a constant whose elements are not in the file");
    if (values.isSplat())
      return builder_.fill(node.element, node.shape,
                           wideWordOf(values.getSplatValue<mlir::Attribute>(), node.element));
    node.text = bytesOf(values, node.element);
    return builder_.add(std::move(node));
  }

  Id roundTo(hlo::ReducePrecisionOp op, Id value, const tile::Node& result) {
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

  Id gather(hlo::GatherOp op, const std::vector<Id>& in, const tile::Node& result) {
    const hlo::GatherAxesAttr axes = op.getDimensionNumbers();
    if (graph_[in[0]].element != result.element) unsupported("a gather that changes the type");
    return tile::gather(builder_, graph_, in[0], in[1],
                        {shapeOf(axes.getOffsetDims()), shapeOf(axes.getCollapsedSliceDims()),
                         shapeOf(axes.getStartIndexMap()), shapeOf(axes.getOperandBatchingDims()),
                         shapeOf(axes.getStartIndicesBatchingDims()), axes.getIndexVectorDim()},
                        result.shape);
  }

  Id scatter(hlo::ScatterOp op, const std::vector<Id>& in) {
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

  Id valueOf(Operation* op, const std::vector<Id>& in) {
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
          return b.map(stringifyEnum(own.getComparisonDirection()).str(), in, result.element,
                       shape);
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

  FuncOp main_;
  tile::Graph graph_;
  tile::GraphBuilder builder_;
  DenseMap<StringAttr, int> meshes_;
  DenseMap<Value, Id> values_;
};

}  // namespace

tile::Graph readGraph(FuncOp main) { return Reader(main).read(); }

isa::Site siteOf(Location location) {
  const auto line = location->findInstanceOf<mlir::FileLineColRange>();
  if (!line) return {};
  return {line.getFilename().str(), static_cast<int>(line.getStartLine())};
}

}  // namespace tpusim::mpmd
