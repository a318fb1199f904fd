#include "compiler/tile/lookup.h"

#include <algorithm>

#include "compiler/tile/functions.h"

namespace tpusim::tile {
namespace {

bool has(const Shape& list, int64_t value) { return std::ranges::count(list, value) > 0; }

/// The picked array's axes and one more, for the positions that are looked up.
struct Space {
  Shape shape;
  int64_t positions = 0;
  /// Where the axes of each array lie in it.
  Shape picked;
  Shape table;
  Shape indices;
};

std::optional<Space> spaceOf(const Shape& table, Shape indices, const Shape& picked,
                             const LookupAxes& axes) {
  if (axes.index_vector >= 0 && axes.index_vector == std::ssize(indices) - 1 && indices.back() == 1)
    indices.pop_back();
  if (axes.index_vector != std::ssize(indices) || axes.indexed.size() != 1 ||
      axes.collapsed != axes.indexed || axes.indexed[0] < 0 ||
      axes.indexed[0] >= std::ssize(table) || axes.table_batch.size() != axes.indices_batch.size())
    return std::nullopt;
  // The table's last axis stays last.
  const bool is_last = axes.indexed[0] + 1 == std::ssize(table);
  Space space{.shape = picked, .positions = is_last ? std::ssize(picked) : 0};
  space.shape.insert(space.shape.begin() + space.positions, table[axes.indexed[0]]);
  Shape window;
  for (int64_t axis = 0; axis < std::ssize(picked); ++axis) {
    space.picked.push_back(is_last ? axis : axis + 1);
    (has(axes.window, axis) ? window : space.indices).push_back(space.picked.back());
  }
  if (space.indices.size() != indices.size() ||
      window.size() + axes.table_batch.size() + 1 != table.size())
    return std::nullopt;
  for (size_t axis = 0, windows = 0; axis < table.size(); ++axis) {
    const size_t batch = std::ranges::find(axes.table_batch, axis) - axes.table_batch.begin();
    if (has(axes.indexed, axis)) {
      space.table.push_back(space.positions);
    } else if (batch < axes.table_batch.size() &&
               std::cmp_less(static_cast<size_t>(axes.indices_batch[batch]), indices.size())) {
      space.table.push_back(space.indices[axes.indices_batch[batch]]);
    } else if (windows < window.size()) {
      space.table.push_back(window[windows++]);
    }
  }
  const auto fits = [&](const Shape& shape, const Shape& places) {
    return std::ranges::equal(shape, places, {}, {},
                              [&](int64_t place) { return space.shape[place]; }) &&
           std::ranges::all_of(
               places, [&](int64_t place) { return std::ranges::count(places, place) == 1; });
  };
  return fits(table, space.table) && fits(indices, space.indices) ? std::optional(space)
                                                                  : std::nullopt;
}

Space checkedSpace(GraphBuilder& builder, Graph& graph, Id table, Id indices, const Shape& picked,
                   const LookupAxes& axes) {
  const std::optional<Space> space =
      spaceOf(graph[table].shape, graph[indices].shape, picked, axes);
  const isa::Format format = graph[indices].element.format;
  if (!space || isa::isFloat(format) || isa::bitsOf(format) != 32)
    unsupportedAt(
        builder.site(),
        "a gather or scatter other than of whole slices along one axis, by 32-bit indices,");
  const Warning warning{
      "slow-lookup",
      "this lookup goes through the whole table for each index, so its time is far "
      "more than a real TPU's. A product with one_hot, or a Pallas kernel, is timed faithfully",
      builder.site().location()};
  if (!axes.window.empty() && std::ranges::count(graph.warnings, warning) == 0)
    graph.warnings.push_back(warning);
  return *space;
}

/// `values`, whose axes lie at `places`, where a position is the index; and `otherwise` elsewhere.
Id whereIndexed(GraphBuilder& builder, const Graph& graph, const Space& space, Id indices,
                Id values, const Shape& places, uint32_t otherwise) {
  const Element element = graph[values].element;
  Shape sizes;
  for (const int64_t place : space.indices) sizes.push_back(space.shape[place]);
  const Id wanted = builder.broadcast(builder.reshape(indices, sizes), space.indices, space.shape);
  const Id positions = builder.add({.op = Op::kIota,
                                    .element = graph[indices].element,
                                    .shape = space.shape,
                                    .number = space.positions});
  return builder.map("select",
                     {builder.map("EQ", {wanted, positions}, kBool, space.shape),
                      builder.broadcast(values, places, space.shape),
                      builder.fill(element, space.shape, otherwise)},
                     element, space.shape);
}

}  // namespace

Id gather(GraphBuilder& builder, Graph& graph, Id table, Id indices, const LookupAxes& axes,
          const Shape& picked) {
  const Space space = checkedSpace(builder, graph, table, indices, picked, axes);
  const Node index = graph[indices];
  const Element element = graph[table].element;
  const Id clamped =
      builder.map("clamp",
                  {builder.fill(index.element, {}, 0), indices,
                   builder.fill(index.element, {}, space.shape[space.positions] - 1)},
                  index.element, index.shape);
  // Unlike a sum with zeros, a maximum keeps the sign of a zero.
  const uint32_t lowest = *identityOf("maximum", element);
  const Id matches = whereIndexed(builder, graph, space, clamped, table, space.table, lowest);
  return builder.reduce("maximum", matches, builder.fill(element, {}, lowest),
                        Shape(1, space.positions));
}

Id scatterAdd(GraphBuilder& builder, Graph& graph, Id table, Id indices, Id updates,
              const LookupAxes& axes) {
  const Node whole = graph[table];
  const Space space =
      checkedSpace(builder, graph, table, indices, Shape(graph[updates].shape), axes);
  Shape summed;
  std::ranges::copy_if(space.indices, std::back_inserter(summed),
                       [&](int64_t place) { return !has(space.table, place); });
  Shape permutation;
  for (const int64_t place : space.table)
    permutation.push_back(
        std::ranges::count_if(space.table, [&](int64_t other) { return other < place; }));
  const Id matches = whereIndexed(builder, graph, space, indices, updates, space.picked, 0);
  const Id sums = builder.reduce("add", matches, builder.fill(whole.element, {}, 0), summed);
  return builder.map("add", {table, builder.transpose(sums, permutation)}, whole.element,
                     whole.shape);
}

}  // namespace tpusim::tile
