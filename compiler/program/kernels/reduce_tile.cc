#include "compiler/program/kernels/reduce_tile.h"

namespace tpusim::program {
namespace {

/// The kind of a reduction, if Mosaic has a reduction of that kind. Booleans are reduced as words
/// of 0 or 1.
std::optional<vector::CombiningKind> nativeKindOf(hlo::ReduceOp reduction) {
  using enum vector::CombiningKind;
  Operation* combiner = hlo::combinerOf(reduction.getBody());
  if (!combiner) return std::nullopt;
  const StringRef name = nameOf(combiner);
  const Type element = elementOf(combiner->getResult(0));
  if (element.isInteger(1)) {
    if (name == "xor") return std::nullopt;
    return llvm::is_contained({"and", "minimum", "multiply"}, name) ? MINSI : MAXSI;
  }
  const bool is_float = isa<mlir::FloatType>(element);
  if (name == "add") return ADD;
  if (name == "maximum") return is_float ? MAXIMUMF : element.isUnsignedInteger() ? MAXUI : MAXSI;
  if (name == "minimum") return is_float ? MINIMUMF : element.isUnsignedInteger() ? MINUI : MINSI;
  return std::nullopt;
}

}  // namespace

Tiles reduceTile(KernelBuilder& b, Elements& elements, hlo::ReduceOp reduction, Tiles tiles,
                 int axis) {
  Sizes shape(vectorShapeOf(tiles[0].vector));
  int64_t size = std::exchange(shape[axis], 1);
  if (size == 1) return tiles;
  if (const std::optional<vector::CombiningKind> kind = nativeKindOf(reduction)) {
    const Value words = elements.word(tiles[0]);
    const Value first = elements.word(
        elements.broadcast(elements.constant(splatOf(reduction.getInits()[0])), shape));
    const Value total = vector::MultiDimReductionOp::create(
        b, *kind, words,
        b.createOrFold<vector::ShapeCastOp>(
            mlir::VectorType::get(shape[1 - axis], elementOf(words)), first),
        ArrayRef<int64_t>(int64_t{axis}));
    return {
        Elements::ofWord(vector::ShapeCastOp::create(b, first.getType(), total), tiles[0].element)};
  }

  // Any other function is applied to the two halves of the tile, repeatedly. The extra element of
  // an odd length is combined at the end.
  const auto partOf = [&](const Tiles& whole, int64_t start, int64_t length) {
    return llvm::map_to_vector<2>(whole, [&](const Tile& tile) {
      return Elements::ofWord(b.part(elements.word(tile), axis, start, length), tile.element,
                              tile.is_rounded);
    });
  };
  const auto combine = [&](Tiles first, const Tiles& second) {
    first.append(second);
    Tiles results = elements.call(reduction.getBody(), first);
    for (Tile& result : results)
      result = elements.broadcast(result, vectorShapeOf(second[0].vector));
    return results;
  };
  SmallVector<Tiles> odd;
  for (; size > 1; size /= 2) {
    if (size % 2 != 0) odd.push_back(partOf(tiles, size - 1, 1));
    tiles = combine(partOf(tiles, 0, size / 2), partOf(tiles, size / 2, size / 2));
  }
  for (const Tiles& last : llvm::reverse(odd)) tiles = combine(tiles, last);
  return tiles;
}

}  // namespace tpusim::program
