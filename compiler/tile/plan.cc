#include "compiler/tile/plan.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/tile/kernels.h"

namespace tpusim::tile {
namespace {

/// Tiles lie along the last axis, so a reshape that changes it has to move data.
bool keepsTiles(const Shape& from, const Shape& to) {
  const auto last = [](const Shape& shape) {
    const auto found =
        std::find_if(shape.rbegin(), shape.rend(), [](int64_t size) { return size > 1; });
    return found == shape.rend() ? 1 : *found;
  };
  return last(from) == last(to);
}

class Planner {
 public:
  Planner(const Graph& graph, const isa::Generation& chip, const compiler::CompileOptions& options)
      : graph_(graph), fusion_(fuse(graph)), options_(options), arrays_(graph.nodes.size()) {
    plan_ = {.chip = chip,
             .meshes = graph.meshes,
             .fragments = graph.fragments,
             .warnings = graph.warnings};
    for (Id id = 0; id < graph.nodes.size(); ++id) {
      if (fusion_.is_stored[id] && fusion_.roots[id] == id) add(id);
    }
  }

  Plan finish(const Partitioned& partitioned) && {
    for (size_t i = 0; const Id id : graph_.inputs)
      plan_.inputs.push_back({arrays_[id], graph_[id].shape, partitioned.inputs[i++]});
    for (size_t i = 0; const Id id : graph_.outputs)
      plan_.outputs.push_back({arrays_[id], graph_[id].shape, partitioned.outputs[i++]});
    return std::move(plan_);
  }

 private:
  size_t allocate(Id id) {
    plan_.arrays.push_back({graph_[id].type(), graph_[id].mesh, graph_[id].site});
    return arrays_[id] = plan_.arrays.size() - 1;
  }

  Plan::Step& addStep(const Node& node, const std::string& name, const std::vector<Id>& operands,
                      const std::vector<Id>& results) {
    Plan::Step& step =
        plan_.steps.emplace_back(Plan::Step{name, node.site, node.mesh, node.fragment});
    for (const Id operand : operands) step.operands.push_back(arrays_[operand]);
    for (const Id result : results) step.results.push_back(allocate(result));
    return step;
  }

  size_t compileOnce(const Node& node, const KernelSource& source) {
    const auto [entry, is_new] = kernels_.try_emplace(source.text, plan_.kernels.size());
    if (!is_new) return entry->second;
    const bool is_users = node.op == Op::kPallas;
    compiler::CompileOptions options =
        is_users ? options_
                 : compiler::CompileOptions{.device = options_.device,
                                            .compat = "all",
                                            .provenance = compiler::Provenance::kThisProcess};
    options.after_pass = nullptr;
    options.bills_hbm = false;
    if (options_.after_pass) options_.after_pass(source.name, source.text);
    try {
      isa::Program program =
          std::move(compiler::compile(source.text, node.site.file, options).kernels.at(0));
      if (!is_users) {
        // XLA would write this kernel, so Mosaic's gaps are no concern of the user's.
        std::erase_if(program.warnings,
                      [](const Warning& warning) { return warning.code == kMayRefuse; });
        for (Warning& warning : program.warnings) warning.location = node.site.location();
        for (isa::Site& site : program.sites) site = {node.site.file, node.site.line, site.what};
      }
      plan_.kernels.push_back(std::move(program));
    } catch (const Error& error) {
      if (is_users) throw;
      const std::string_view reason = error.what();
      unsupportedAt(
          node.site,
          fmt::format("this {} that gives {}, whose kernel does not compile ({}),", node.site.what,
                      node.type().str(), reason.substr(0, reason.find('\n'))));
    }
    return entry->second;
  }

  void launch(const Node& node, const KernelSource& source) {
    const size_t kernel = compileOnce(node, source);
    addStep(node, plan_.kernels[kernel].name, source.operands, source.results).kernel = kernel;
  }

  void add(Id id) {
    const Node& node = graph_[id];
    switch (node.op) {
      case Op::kInput:
      case Op::kLiteral: {
        Plan::Array& array = plan_.arrays[allocate(id)];
        array.is_given = true;
        array.literal = node.text;
        return;
      }
      case Op::kExchange: {
        Plan::Step& step = addStep(node, node.text, node.operands, {id});
        step.moves = node.moves;
        step.source_shape = graph_[node.operands[0]].shape;
        return;
      }
      case Op::kPallas: {
        std::vector<Id> results(node.number);
        std::iota(results.begin(), results.end(), id + 1);
        return launch(node, {"pallas", node.text, node.operands, results});
      }
      case Op::kResult: return;
      case Op::kDot: return launch(node, dotKernel(graph_, id, plan_.chip));
      case Op::kTranspose:
      case Op::kSlice:
      case Op::kConcat: return launch(node, movementKernel(graph_, id, plan_.chip));
      default:
        if (node.op == Op::kReshape && keepsTiles(graph_[node.operands[0]].shape, node.shape)) {
          arrays_[id] = arrays_[node.operands[0]];
        } else {
          launch(node, loopKernel(graph_, fusion_, id, plan_.chip));
        }
    }
  }

  const Graph& graph_;
  const Fusion fusion_;
  const compiler::CompileOptions& options_;
  Plan plan_;
  /// By node.
  std::vector<size_t> arrays_;
  /// By text.
  std::unordered_map<std::string, size_t> kernels_;
};

}  // namespace

Plan makePlan(const Graph& whole, const isa::Generation& chip,
              const compiler::CompileOptions& options) {
  const Partitioned partitioned = partition(whole);
  return Planner(partitioned.graph, chip, options).finish(partitioned);
}

}  // namespace tpusim::tile
