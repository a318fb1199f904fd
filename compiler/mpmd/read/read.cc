#include "compiler/mpmd/read/read.h"

#include "compiler/mpmd/edit.h"
#include "compiler/mpmd/read/operations.h"

namespace tpusim::mpmd {
namespace {

using tile::Id;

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
  explicit Reader(FuncOp main) : main_(main), builder_(graph_), operations_(graph_, builder_) {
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
  /// For an input or a transfer.
  tile::Node placed(tile::Op op, Value value, Location location) {
    builder_.moveTo(meshes_.lookup(meshOf(value)), tile::kNoFragment, siteOf(location));
    tile::Node node = operations_.nodeFor(op, value.getType());
    const auto type = cast<MeshTensorType>(value.getType());
    if (type.getMemoryKind() && type.getMemoryKind() != "device")
      tile::unsupportedAt(builder_.site(),
                          fmt::format("arrays in {} memory", type.getMemoryKind()));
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
      std::vector<Id> operands;
      for (const Value operand : op.getOperands()) operands.push_back(values_.at(operand));
      const std::vector<Id> results = operations_.read(&op, operands);
      for (const auto [result, id] : llvm::zip(op.getResults(), results)) values_[result] = id;
    }
    for (const auto [output, returned] :
         llvm::zip(fragment.getOutputs(), body.back().getOperands())) {
      const Id id = operations_.shard(values_.at(returned), shardingAsOutput(output));
      values_[output] = id;
    }
  }

  FuncOp main_;
  tile::Graph graph_;
  tile::GraphBuilder builder_;
  OperationReader operations_;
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
