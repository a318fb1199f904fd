#include "compiler/tile/partition.h"

#include <algorithm>
#include <map>
#include <set>

namespace tpusim::tile {
namespace {

using Axes = std::vector<int>;

/// For each factor, the axes of the mesh that split it.
using Split = std::vector<Axes>;

Sharding project(const Split& split, const std::vector<int>& factors) {
  Sharding sharding;
  for (const int factor : factors)
    sharding.push_back(factor == Factors::kWhole ? Axes() : split[factor]);
  return sharding;
}

bool isReplicated(const Sharding& sharding) { return std::ranges::all_of(sharding, &Axes::empty); }

class Partitioner {
 public:
  explicit Partitioner(const Graph& whole) : whole_(whole), parts_(whole.nodes.size()) {
    graph_ = {.meshes = whole.meshes, .fragments = whole.fragments, .warnings = whole.warnings};
    const std::vector<bool> is_live = whole.liveness();
    for (Id id = 0; id < whole.nodes.size(); ++id) {
      if (!is_live[id]) continue;
      if (!user_ || whole[id].fragment != user_->fragment) copies_.clear();
      user_ = &whole[id];
      parts_[id] = partitionNode(whole[id]);
    }
  }

  Partitioned finish() && {
    Partitioned result;
    for (const Id input : whole_.inputs) addPort(input, graph_.inputs, result.inputs);
    for (const Id output : whole_.outputs) addPort(output, graph_.outputs, result.outputs);
    for (const auto& [mesh, nodes] : replicated_) {
      const Node* largest =
          std::ranges::max(nodes, {}, [](const Node* node) { return product(node->shape); });
      warn(*largest,
           fmt::format(
               "each of the {} chips of the mesh \"{}\" repeats the operations that are not "
               "partitioned, {} in all. The largest is this {}, which gives {}. Shard the inputs "
               "to divide the work",
               whole_.meshes[mesh].devices(), whole_.meshes[mesh].name, nodes.size(),
               largest->site.what, largest->type().str()));
    }
    result.graph = std::move(graph_);
    return result;
  }

 private:
  struct Part {
    Id local = 0;
    Sharding sharding;
  };

  const Mesh& meshOf(const Node& node) const { return whole_.meshes[node.mesh]; }

  void warn(const Node& node, const std::string& message) {
    const Warning warning{"replicated", message, node.site.location()};
    if (std::ranges::count(graph_.warnings, warning) == 0) graph_.warnings.push_back(warning);
  }

  void addPort(Id id, std::vector<Id>& ids, std::vector<Port>& ports) const {
    const Spread spread{meshOf(whole_[id]), parts_[id].sharding, whole_[id].shape};
    ids.push_back(parts_[id].local);
    ports.push_back({whole_[id].type()});
    for (int device = 0; device < spread.mesh.devices(); ++device)
      ports.back().origins.push_back(spread.originAt(device));
  }

  /// What `node`'s mesh can do of a sharding.
  Sharding resolve(const Node& node, const NamedSharding& named) {
    const Mesh& mesh = meshOf(node);
    Sharding sharding(node.rank());
    std::set<int> taken;
    for (size_t axis = 0; axis < std::min(named.size(), sharding.size()); ++axis) {
      for (const std::string& name : named[axis]) {
        const int found = std::ranges::find(mesh.axis_names, name) - mesh.axis_names.begin();
        const bool exists = found < std::ssize(mesh.shape);
        if (mesh.devices() == 1 || (exists && mesh.shape[found] == 1)) continue;
        if (exists && node.shape[axis] % (partsOf(mesh, sharding[axis]) * mesh.shape[found]) == 0 &&
            taken.insert(found).second) {
          sharding[axis].push_back(found);
        } else {
          warn(node,
               fmt::format(
                   "axis {} of {} is replicated, not split by \"{}\": the mesh \"{}\" has no such "
                   "axis, or it does not divide the size",
                   axis, node.type().str(), name, mesh.name));
        }
      }
    }
    return sharding;
  }

  NamedSharding namesOf(Id id) const {
    NamedSharding named;
    for (const Axes& axes : parts_[id].sharding) {
      named.emplace_back();
      for (const int axis : axes) named.back().push_back(meshOf(whole_[id]).axis_names[axis]);
    }
    return named;
  }

  Split chooseSplit(const Node& node, const Factors& factors) const {
    std::vector<size_t> order(node.operands.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) {
      return std::pair(-product(whole_[node.operands[i]].shape), i);
    });
    Split split(factors.count);
    std::set<int> taken;
    for (const bool is_summed : {false, true}) {
      for (const size_t i : order) {
        for (size_t axis = 0; axis < factors.operands[i].size(); ++axis) {
          const int factor = factors.operands[i][axis];
          const Axes& axes = parts_[node.operands[i]].sharding[axis];
          if (factor == Factors::kWhole || (factor >= node.rank()) != is_summed ||
              !split[factor].empty() ||
              std::ranges::any_of(axes, [&](int each) { return taken.contains(each); }) ||
              (!is_summed && node.shape[factor] % partsOf(meshOf(node), axes) != 0))
            continue;
          split[factor] = axes;
          taken.insert(axes.begin(), axes.end());
        }
      }
    }
    return split;
  }

  /// In the fragment of the node that is being partitioned.
  Id add(Node node) {
    node.mesh = user_->mesh;
    node.fragment = user_->fragment;
    return graph_.add(std::move(node));
  }

  Id exchange(Id local, const std::string& name, const Shape& shape, std::vector<Move> moves) {
    return add({.op = Op::kExchange,
                .operands = {local},
                .element = graph_[local].element,
                .shape = shape,
                .text = name,
                .moves = std::move(moves),
                .site = user_->site});
  }

  Id exchange(Id local, const Spread& from, const Spread& to) {
    std::vector<Move> moves = movesBetween(from, to);
    const bool is_local =
        std::ranges::all_of(moves, [](const Move& move) { return move.source == move.target; });
    const bool grows = product(to.localShape()) > product(from.localShape());
    return exchange(local,
                    is_local ? "local slice"
                    : grows  ? "all-gather"
                             : "all-to-all",
                    to.localShape(), std::move(moves));
  }

  /// One device's part of a node, sharded as asked.
  Id obtain(Id id, const Sharding& sharding) {
    const Node& node = whole_[id];
    if (sharding == parts_[id].sharding) return parts_[id].local;
    if (const auto found = copies_.find({id, sharding}); found != copies_.end())
      return found->second;
    const Factors factors = factorsOf(whole_, node);
    const bool is_made_anew =
        node.op == Op::kFill ||
        (node.fragment == user_->fragment &&
         (node.op == Op::kBroadcast || (node.op == Op::kIota && sharding[node.number].empty())));
    return copies_[{id, sharding}] =
               is_made_anew
                   ? apply(node, factors, sharding)
                   : exchange(parts_[id].local, {meshOf(node), parts_[id].sharding, node.shape},
                              {meshOf(node), sharding, node.shape});
  }

  Id apply(const Node& node, const Factors& factors, const Split& split) {
    Node local = node;
    for (size_t i = 0; i < node.operands.size(); ++i)
      local.operands[i] = obtain(node.operands[i], project(split, factors.operands[i]));
    local.shape = Spread{meshOf(node), project(split, factors.result), node.shape}.localShape();
    return add(std::move(local));
  }

  /// Each device of a group combines one piece of all the partial results, and then gathers the
  /// other pieces. If no axis can be cut in pieces, each combines the whole.
  Id allReduce(const Node& node, const Part& partial, const Axes& group) {
    const Mesh& mesh = meshOf(node);
    const int64_t count = partsOf(mesh, group);
    const Shape local = graph_[partial.local].shape;
    Sharding scattered = partial.sharding;
    const auto cut = std::ranges::find_if(local, [&](int64_t size) { return size % count == 0; });
    if (cut != local.end())
      std::ranges::copy(group, std::back_inserter(scattered[cut - local.begin()]));
    const Spread pieces{mesh, scattered, node.shape};

    // Seen as one more axis, which the group splits, the partial results are a plain array. Its
    // exchange may take a piece from any replica, since replicas agree.
    const auto stacked = [](auto list, auto first) {
      list.insert(list.begin(), first);
      return list;
    };
    const Shape stack = stacked(node.shape, count);
    const Id layer = add({.op = Op::kReshape,
                          .operands = {partial.local},
                          .element = node.element,
                          .shape = stacked(local, 1),
                          .site = node.site});
    const Id layers = exchange(layer, cut != local.end() ? "reduce-scatter" : "all-gather",
                               stacked(pieces.localShape(), count),
                               movesBetween({mesh, stacked(partial.sharding, group), stack},
                                            {mesh, stacked(scattered, Axes()), stack}));
    const Id total = add({.op = Op::kReduce,
                          .operands = {layers},
                          .element = node.element,
                          .shape = pieces.localShape(),
                          .text = node.op == Op::kDot ? "add" : node.text,
                          .axes = {0},
                          .site = node.site});
    return cut == local.end() ? total
                              : exchange(total, pieces, {mesh, partial.sharding, node.shape});
  }

  Part partitionPlace(const Node& node) {
    const Id source = node.operands[0];
    const Sharding sharding = resolve(node, node.sharding ? *node.sharding : namesOf(source));
    if (node.fragment != kNoFragment) return {obtain(source, sharding), sharding};
    const Spread to{meshOf(node), sharding, node.shape};
    return {
        exchange(parts_[source].local, "transfer", to.localShape(),
                 movesBetween({meshOf(whole_[source]), parts_[source].sharding, node.shape}, to)),
        sharding};
  }

  Part partitionNode(const Node& node) {
    if (node.op == Op::kPlace) return partitionPlace(node);
    if (node.op == Op::kInput) {
      const Sharding sharding = resolve(node, node.sharding.value_or(NamedSharding()));
      Node local = node;
      local.shape = Spread{meshOf(node), sharding, node.shape}.localShape();
      return {add(std::move(local)), sharding};
    }
    const Factors factors = factorsOf(whole_, node);
    const Split split = chooseSplit(node, factors);
    Part part{apply(node, factors, split), project(split, factors.result)};
    Axes summed;
    for (int factor = node.rank(); factor < factors.count; ++factor)
      std::ranges::copy(split[factor], std::back_inserter(summed));
    if (!summed.empty()) part.local = allReduce(node, part, summed);

    const bool computes =
        node.op == Op::kPallas || node.op == Op::kDot ||
        ((node.op == Op::kMap || node.op == Op::kReduce) && product(node.shape) > 1);
    if (computes && isReplicated(split) && meshOf(node).devices() > 1)
      replicated_[node.mesh].push_back(&node);
    return part;
  }

  const Graph& whole_;
  Graph graph_;
  /// By node of `whole_`.
  std::vector<Part> parts_;
  const Node* user_ = nullptr;
  /// Other shardings of a node. They last for one fragment, as its temporaries do.
  std::map<std::pair<Id, Sharding>, Id> copies_;
  /// By mesh.
  std::map<int, std::vector<const Node*>> replicated_;
};

}  // namespace

Partitioned partition(const Graph& whole) { return Partitioner(whole).finish(); }

}  // namespace tpusim::tile
