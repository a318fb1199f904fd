#include "compiler/program/partition/collectives.h"

namespace tpusim::program {
namespace {

/// Up to this size, gathering all the data costs less than the rounds of a ring.
constexpr int64_t kMostGatheredBytes = 1 << 20;
/// Each member's piece of an all-reduce is made a multiple of this, so that it has whole vregs.
constexpr int64_t kPieceUnit = 512;

int64_t membersOf(Groups groups) { return groups.getType().getDimSize(1); }

Value exchange(ArrayBuilder& b, Collective kind, Value array, ArrayRef<int64_t> shape,
               Groups groups, StringRef combiner = "") {
  return CollectiveOp::create(b, RankedTensorType::get(shape, elementOf(array)), array, kind,
                              groups, combiner.empty() ? nullptr : b.getStringAttr(combiner));
}

/// The order of axes that brings `axis` to the front.
Sizes frontFirst(int64_t rank, int64_t axis) {
  return joined({axis, hlo::freeAxes(rank, axis, {})});
}

/// Splits an axis into pieces and stacks them along a new first axis. The next function is the
/// inverse.
Value stacked(ArrayBuilder& b, Value array, int64_t axis, int64_t pieces) {
  Sizes shape(shapeOf(array));
  shape[axis] /= pieces;
  shape.insert(shape.begin() + axis, pieces);
  return b.transpose(b.reshape(array, shape), frontFirst(std::ssize(shape), axis));
}
Value unstacked(ArrayBuilder& b, Value stack, int64_t axis) {
  Sizes shape(shapeOf(stack).drop_front());
  shape[axis] *= shapeOf(stack)[0];
  return b.reshape(b.untranspose(stack, frontFirst(rankOf(stack), axis)), shape);
}

Value gathered(ArrayBuilder& b, Value array, Groups groups) {
  return exchange(b, Collective::AllGather, array, joined({membersOf(groups), shapeOf(array)}),
                  groups);
}

class StablehloCollective {
 public:
  StablehloCollective(ArrayBuilder& builder, Operation* op, int devices)
      : b_(builder), op_(op), devices_(devices) {}

  Value expand(Value array) {
    const StringRef name = nameOf(op_);
    if (name == "collective_permute") return permute(array);
    const Groups groups = devicesIn("replica_groups");
    require(groups.size() == devices_ &&
            llvm::DenseSet<int64_t>(llvm::from_range, groups.getValues<int64_t>()).size() ==
                groups.getValues<int64_t>().size());
    const auto axis = [&](StringRef key, bool is_split) {
      const auto number = llvm::dyn_cast_or_null<mlir::IntegerAttr>(attribute(key));
      require(number && number.getValue().ult(rankOf(array)) &&
              (!is_split || shapeOf(array)[number.getInt()] % membersOf(groups) == 0));
      return number.getInt();
    };
    if (name == "all_gather") return allGather(b_, array, axis("all_gather_dim", false), groups);
    if (name == "all_to_all")
      return allToAll(b_, array, axis("split_dimension", true), axis("concat_dimension", false),
                      groups);
    require(op_->getNumRegions() == 1 && op_->getRegion(0).hasOneBlock());
    Operation* combiner = hlo::combinerOf(op_->getRegion(0));
    if (!combiner || !identityOf(nameOf(combiner), elementOf(array)))
      unsupported(op_, "a collective that reduces by a function of one's own");
    return name == "all_reduce" ? allReduce(b_, array, nameOf(combiner), groups)
                                : reduceScatter(b_, array, axis("scatter_dimension", true),
                                                nameOf(combiner), groups);
  }

 private:
  void require(bool holds) const {
    if (!holds)
      failAt(op_, ErrorKind::kInput,
             fmt::format("this collective does not fit its operand, or a mesh of {} devices",
                         devices_));
  }

  mlir::Attribute attribute(StringRef name) const {
    const auto properties =
        llvm::dyn_cast_or_null<mlir::DictionaryAttr>(op_->getPropertiesAsAttribute());
    return properties && properties.contains(name) ? properties.get(name)
                                                   : op_->getDiscardableAttr(name);
  }

  Groups devicesIn(StringRef name) const {
    const auto table = llvm::dyn_cast_or_null<Groups>(attribute(name));
    require(table && table.getType().getRank() == 2 && table.getElementType().isInteger(64) &&
            llvm::all_of(table.getValues<int64_t>(),
                         [&](int64_t device) { return device >= 0 && device < devices_; }));
    return table;
  }

  /// A device that nothing is sent to gets zeros.
  Value permute(Value array) {
    const Groups pairs = devicesIn("source_target_pairs");
    require(membersOf(pairs) == 2);
    SmallVector<int32_t> receives(devices_, 0);
    for (const auto [number, device] : llvm::enumerate(pairs.getValues<int64_t>())) {
      if (number % 2 == 1) require(receives[device]++ == 0);
    }
    if (countOf(array) == 0 || pairs.empty()) return b_.splatLike(0, array);
    const Value received = exchange(b_, Collective::Permute, array, shapeOf(array), pairs);
    const Value has_source = b_.compare(hlo::Direction::NE, b_.perDevice(receives), 0.0);
    return b_.select(b_.broadcast(has_source, shapeOf(array)), received, b_.splatLike(0, array));
  }

  ArrayBuilder& b_;
  Operation* op_;
  int devices_;
};

}  // namespace

Value allGather(ArrayBuilder& b, Value array, int64_t axis, Groups groups) {
  return membersOf(groups) == 1 ? array : unstacked(b, gathered(b, array, groups), axis);
}

Value reduceScatter(ArrayBuilder& b, Value array, int64_t axis, StringRef combiner, Groups groups) {
  if (membersOf(groups) == 1) return array;
  const Value pieces = stacked(b, array, axis, membersOf(groups));
  if (bytesOf(array) <= kMostGatheredBytes)
    return b.reduce(combiner, exchange(b, Collective::AllToAll, pieces, shapeOf(pieces), groups),
                    int64_t{0});
  return exchange(b, Collective::ReduceScatter, pieces, shapeOf(pieces).drop_front(), groups,
                  combiner);
}

Value allReduce(ArrayBuilder& b, Value array, StringRef combiner, Groups groups) {
  const int64_t members = membersOf(groups);
  if (members == 1) return array;
  if (bytesOf(array) * members <= kMostGatheredBytes)
    return b.reduce(combiner, gathered(b, array, groups), int64_t{0});
  const int64_t count = countOf(array);
  const int64_t padded = roundUp(count, members * kPieceUnit);
  const Value pieces =
      b.reshape(b.extend(b.reshape(array, count), padded), {members, padded / members});
  const Value totals =
      exchange(b, Collective::AllReduce, pieces, shapeOf(pieces), groups, combiner);
  return b.reshape(b.sliceAlong(b.reshape(totals, padded), 0, 0, count), shapeOf(array));
}

Value allToAll(ArrayBuilder& b, Value array, int64_t split_axis, int64_t concat_axis,
               Groups groups) {
  if (membersOf(groups) == 1) return array;
  const Value pieces = stacked(b, array, split_axis, membersOf(groups));
  return unstacked(b, exchange(b, Collective::AllToAll, pieces, shapeOf(pieces), groups),
                   concat_axis);
}

Values expandCollective(ArrayBuilder& b, Operation* op, int devices) {
  if (isa<hlo::ReplicaIdOp>(op)) return {b.splatLike(0, op->getResult(0))};
  if (isa<hlo::PartitionIdOp>(op))
    return {b.convert(b.perDevice(llvm::to_vector(llvm::seq<int32_t>(devices))),
                      elementOf(op->getResult(0)))};
  if (!llvm::is_contained(
          {"all_gather", "all_reduce", "all_to_all", "collective_permute", "reduce_scatter"},
          nameOf(op)) ||
      !llvm::isa_and_present<hlo::StablehloDialect>(op->getDialect()))
    return {};
  const Values results = llvm::map_to_vector(op->getOperands(), [&](Value array) {
    return StablehloCollective(b, op, devices).expand(array);
  });
  if (ValueRange(results).getTypes() != op->getResultTypes())
    failAt(op, ErrorKind::kInput, "the results of this collective do not fit its operands");
  return results;
}

}  // namespace tpusim::program
