#include "compiler/program/partition/reshard.h"

#include "compiler/program/partition/collectives.h"

namespace tpusim::program {
namespace {

class Resharder {
 public:
  Resharder(ArrayBuilder& builder, const Mesh& mesh, Part part, const Sharding& wanted)
      : b_(builder), mesh_(mesh), part_(std::move(part)), wanted_(wanted) {}

  /// The steps that shrink the array come first, so that the later collectives move less data.
  Part run() && {
    sliceWhatIsFree();
    reduce();
    for (const int64_t axis : axes()) moveToAnotherAxis(axis);
    for (const int64_t axis : axes()) {
      const Axes surplus = surplusOf(axis);
      part_.local = allGather(b_, part_.local, axis, groups(surplus));
      part_.sharding[axis].resize(part_.sharding[axis].size() - surplus.size());
    }
    sliceWhatIsFree();
    return std::move(part_);
  }

 private:
  Sizes axes() const { return sequence(0, std::ssize(wanted_)); }
  Groups groups(const Axes& along) const { return mesh_.groupsAlong(along, b_.getContext()); }

  /// The axes of the mesh that split an axis and should not.
  Axes surplusOf(int64_t axis) const {
    const Axes& own = part_.sharding[axis];
    return {std::ranges::mismatch(own, wanted_[axis]).in1, own.end()};
  }

  /// The next mesh axes that should split an axis, for as long as they are allowed.
  Axes nextAmong(int64_t axis, llvm::function_ref<bool(int)> is_allowed) const {
    if (!surplusOf(axis).empty()) return {};
    const auto first = wanted_[axis].begin() + std::ssize(part_.sharding[axis]);
    return {first, std::find_if_not(first, wanted_[axis].end(), is_allowed)};
  }

  void sliceWhatIsFree() {
    const auto isFree = [&](int mesh_axis) {
      return !llvm::is_contained(part_.unreduced, mesh_axis) &&
             llvm::none_of(part_.sharding,
                           [&](const Axes& own) { return llvm::is_contained(own, mesh_axis); });
    };
    Sizes sizes(shapeOf(part_.local));
    Values starts;
    for (const int64_t axis : axes()) {
      const Axes more = nextAmong(axis, isFree);
      sizes[axis] /= mesh_.partsOf(more);
      starts.push_back(b_.perDevice(mesh_.offsetsAlong(more, sizes[axis])));
      llvm::append_range(part_.sharding[axis], more);
    }
    if (ArrayRef(sizes) != shapeOf(part_.local))
      part_.local = hlo::DynamicSliceOp::create(
          b_, RankedTensorType::get(sizes, elementOf(part_.local)), part_.local, starts, sizes);
  }

  void reduce() {
    for (const int64_t axis : axes()) {
      const Axes more =
          nextAmong(axis, [&](int each) { return llvm::is_contained(part_.unreduced, each); });
      part_.local = reduceScatter(b_, part_.local, axis, part_.combiner, groups(more));
      llvm::append_range(part_.sharding[axis], more);
      llvm::erase_if(part_.unreduced, [&](int each) { return llvm::is_contained(more, each); });
    }
    llvm::sort(part_.unreduced);
    part_.local =
        allReduce(b_, part_.local, part_.combiner, groups(std::exchange(part_.unreduced, {})));
  }

  void moveToAnotherAxis(int64_t from) {
    const Axes moved = surplusOf(from);
    for (const int64_t to : axes()) {
      if (moved.empty() || to == from ||
          nextAmong(to, [&](int each) { return llvm::is_contained(moved, each); }) != moved)
        continue;
      part_.local = allToAll(b_, part_.local, to, from, groups(moved));
      part_.sharding[from].resize(part_.sharding[from].size() - moved.size());
      llvm::append_range(part_.sharding[to], moved);
      return;
    }
  }

  ArrayBuilder& b_;
  const Mesh& mesh_;
  Part part_;
  const Sharding& wanted_;
};

}  // namespace

Sizes localShapeOf(const Mesh& mesh, ArrayRef<int64_t> shape, const Sharding& sharding) {
  Sizes local(shape);
  for (const auto [size, axes] : llvm::zip(local, sharding)) size /= mesh.partsOf(axes);
  return local;
}

Part reshard(ArrayBuilder& b, const Mesh& mesh, Part part, const Sharding& wanted) {
  if (part.unreduced.empty() && part.sharding == wanted) return part;
  return Resharder(b, mesh, std::move(part), wanted).run();
}

/// In row-major order, a mesh axis splits the elements inside each of some number of equal runs. It
/// survives the reshape if the result has an axis boundary with the same number of runs before it.
Sharding throughReshape(const Mesh& mesh, ArrayRef<int64_t> from, Sharding& sharding,
                        ArrayRef<int64_t> to) {
  Sharding result(to.size());
  for (const auto [axis, own] : llvm::enumerate(sharding)) {
    Axes kept;
    for (const int mesh_axis : own) {
      const int64_t runs = countOf(from.take_front(axis)) * mesh.partsOf(kept);
      const auto fits = [&](size_t place) {
        const int64_t parts = mesh.partsOf(result[place]);
        return countOf(to.take_front(place)) * parts == runs &&
               to[place] % (parts * mesh.partsOf({mesh_axis})) == 0;
      };
      const auto places = llvm::seq(to.size());
      const auto place = llvm::find_if(places, fits);
      if (place == places.end()) break;
      result[*place].push_back(mesh_axis);
      kept.push_back(mesh_axis);
    }
    own = kept;
  }
  return result;
}

Value onFirstDevice(ArrayBuilder& b, const Mesh& mesh, Value array, const Axes& axes) {
  if (axes.empty() || splatOf(array) == b.getZeroAttr(elementOf(array))) return array;
  const Value is_first =
      b.compare(hlo::Direction::EQ, b.perDevice(mesh.offsetsAlong(axes, 1)), 0.0);
  return b.select(b.broadcast(is_first, shapeOf(array)), array, b.splatLike(0, array));
}

}  // namespace tpusim::program
