// The StableHLO operations inside a fragment, as nodes of the graph.
#pragma once

#include "compiler/mpmd/ir.h"
#include "compiler/tile/builder.h"

namespace tpusim::mpmd {

/// Null gives none. Part of an axis gets a name that no mesh has, so that partitioning reports it.
std::optional<tile::NamedSharding> namedSharding(mlir::Attribute attribute);

/// Adds nodes at the builder's place. Each method throws an `Error` for what has no kernel.
class OperationReader {
 public:
  using Id = tile::Id;

  OperationReader(tile::Graph& graph, tile::GraphBuilder& builder)
      : graph_(graph), builder_(builder) {}

  /// Returns a node for each of the results of `op`.
  std::vector<Id> read(Operation* op, const std::vector<Id>& operands);
  /// `value` itself, if no sharding is asked for.
  Id shard(Id value, const std::optional<tile::NamedSharding>& sharding);
  /// One that has the element and the shape of `type`, and is not yet in the graph.
  tile::Node nodeFor(tile::Op op, Type type) const;

 private:
  [[noreturn]] void unsupported(const std::string& what) const;
  Index startOf(ArrayRef<Id> starts, const Shape& window, const Shape& whole) const;
  Id constant(stablehlo::ConstantOp op, tile::Node node);
  Id roundTo(stablehlo::ReducePrecisionOp op, Id value, const tile::Node& result);
  Id gather(stablehlo::GatherOp op, const std::vector<Id>& in, const tile::Node& result);
  Id scatter(stablehlo::ScatterOp op, const std::vector<Id>& in);
  Id valueOf(Operation* op, const std::vector<Id>& in);

  tile::Graph& graph_;
  tile::GraphBuilder& builder_;
};

}  // namespace tpusim::mpmd
