// Merges fragments, so that each remaining fragment is what the user thinks of as a stage.
//
// A fragment can move up into the last operation that it depends on, or down into the first
// operation that depends on it, without crossing any dependence. Failing that, it can join its
// neighbour on the same mesh, if that is nearer. One sweep plans all such moves, and then each
// group of fragments is built once.
#include <deque>

#include "compiler/mpmd/import/transfers.h"
#include "compiler/mpmd/steps.h"

namespace tpusim::mpmd {
namespace {

/// Whether `mover` may join the group whose identity is that of `host`.
using Rule = llvm::function_ref<bool(FragmentOp mover, FragmentOp host)>;

struct Group {
  /// In program order.
  std::deque<FragmentOp> members;
  /// The member whose name and microbatch the merged fragment takes. A user's fragment is
  /// preferred, and among those one with a microbatch.
  FragmentOp identity;
};

int weightOf(FragmentOp fragment) { return isInferred(fragment) ? 0 : counterOf(fragment) ? 2 : 1; }

/// Replaces the members by one fragment, just before `place`.
void build(Group& group, Operation* place) {
  const DenseSet<Operation*> inside(group.members.begin(), group.members.end());
  llvm::SetVector<Value> inputs;
  llvm::SetVector<mlir::Attribute> origins;
  SmallVector<Value> outputs;
  for (FragmentOp member : group.members) {
    origins.insert_range(member.getOrigin());
    for (const Value input : member.getInputs()) {
      if (!inside.contains(input.getDefiningOp())) inputs.insert(input);
    }
    llvm::copy_if(member.getOutputs(), std::back_inserter(outputs), [&](Value output) {
      return llvm::any_of(output.getUsers(),
                          [&](Operation* user) { return !inside.contains(user); });
    });
  }
  OpBuilder builder(place);
  FragmentOp merged =
      emptyFragment(builder, group.identity.getLoc(), group.identity.getMeshNameAttr(),
                    inputs.getArrayRef(), ValueRange(outputs).getTypes(), "");
  merged->setDiscardableAttrs(group.identity->getDiscardableAttrDictionary());
  merged.setOriginAttr(builder.getArrayAttr(origins.getArrayRef()));
  merged.setStageId(group.identity.getStageId());

  Block& body = merged.getRegion().front();
  mlir::IRMapping values;
  values.map(inputs, body.getArguments());
  for (FragmentOp member : group.members) {
    Block& own = member.getRegion().front();
    for (auto [argument, input] : llvm::zip(own.getArguments(), member.getInputs()))
      argument.replaceAllUsesWith(values.lookup(input));
    values.map(member.getOutputs(), own.back().getOperands());
    own.back().erase();
    body.getOperations().splice(body.end(), own.getOperations());
  }
  builder.setInsertionPointToEnd(&body);
  ReturnOp::create(builder, merged.getLoc(), llvm::map_to_vector(outputs, [&](Value output) {
                     return values.lookup(output);
                   }));
  for (auto [output, result] : llvm::zip(outputs, merged.getOutputs()))
    output.replaceAllUsesWith(result);
  for (FragmentOp member : llvm::reverse(group.members)) member.erase();
}

enum class Direction : uint8_t { kUp, kDown };

enum class Host : uint8_t { kRelative, kNeighbour };

void merge(Block& block, Direction direction, Host kind, Rule rule) {
  SmallVector<Operation*> order = llvm::to_vector(llvm::make_pointer_range(block));
  if (direction == Direction::kDown) std::ranges::reverse(order);
  // A group is known by the index in `order` of the member that stays where it is.
  DenseMap<Operation*, int64_t> places;
  std::map<int64_t, Group> groups;
  DenseMap<StringAttr, int64_t> neighbours;
  for (const auto [index, op] : llvm::enumerate(order)) {
    places[op] = index;
    auto fragment = dyn_cast<FragmentOp>(op);
    if (!fragment) continue;
    int64_t nearest = -1;
    const auto meet = [&](Operation* other) {
      if (Operation* here = other ? block.findAncestorOpInBlock(*other) : nullptr)
        nearest = std::max(nearest, places.at(here));
    };
    if (direction == Direction::kDown) llvm::for_each(op->getUsers(), meet);
    if (direction == Direction::kUp)
      llvm::for_each(op->getOperands(), [&](Value input) { meet(input.getDefiningOp()); });
    int64_t& neighbour = neighbours.try_emplace(fragment.getMeshNameAttr(), -1).first->second;
    if (kind == Host::kNeighbour) nearest = std::max(nearest, neighbour);
    const auto host = groups.find(nearest);
    if (host != groups.end() && host->second.identity.getMeshName() == fragment.getMeshName() &&
        rule(fragment, host->second.identity) && mlir::isMemoryEffectFree(op))
      places[op] = nearest;
    neighbour = std::max(neighbour, places[op]);
    Group& group = groups[places[op]];
    direction == Direction::kDown ? group.members.push_front(fragment)
                                  : group.members.push_back(fragment);
    if (!group.identity || weightOf(fragment) > weightOf(group.identity)) group.identity = fragment;
  }
  for (auto& [index, group] : groups) {
    if (group.members.size() > 1) build(group, order[index]);
  }
}

/// Copies each constant into every fragment that needs it, so that constants create no dependences
/// between fragments.
void copyConstants(Block& block) {
  for (FragmentOp source : block.getOps<FragmentOp>()) {
    for (auto [result, returned] :
         llvm::zip(source.getOutputs(), source.getRegion().front().back().getOperands())) {
      Operation* constant = returned.getDefiningOp();
      if (!constant || !isNegligible(constant)) continue;
      for (OpOperand& use : result.getUses()) {
        if (!isa<FragmentOp>(use.getOwner())) continue;
        mlir::Region& body = use.getOwner()->getRegion(0);
        body.getArgument(use.getOperandNumber())
            .replaceAllUsesWith(OpBuilder(body).clone(*constant)->getResult(0));
      }
    }
  }
}

void mergeEverywhere(ModuleOp module, ArrayRef<FuncOp> functions, Host kind, Rule rises,
                     Rule sinks) {
  moveTransfersToProducer(module);
  for (const FuncOp function : functions) {
    for (Block* block : placeableBlocks(function)) {
      merge(*block, Direction::kUp, kind, rises);
      merge(*block, Direction::kDown, kind, sinks);
    }
  }
  moveTransfersToProducer(module);
}

}  // namespace

void mergeInferredFragments(ModuleOp module, bool skips_entry_points) {
  SmallVector<FuncOp> functions = mpmdFunctions(module);
  if (skips_entry_points) llvm::erase_if(functions, [](FuncOp each) { return each.isPublic(); });
  for (const FuncOp function : functions)
    llvm::for_each(placeableBlocks(function), [](Block* block) { copyConstants(*block); });
  simplifyFragments(module);
  const auto rises = [](FragmentOp mover, FragmentOp /*host*/) { return isInferred(mover); };
  const auto sinks = [](FragmentOp mover, FragmentOp host) {
    // Work that a later forward fragment also needs must not join a backward fragment, or the
    // forward one would have to wait for it.
    const auto isForward = [](Operation* user) {
      auto fragment = dyn_cast<FragmentOp>(user);
      return fragment && !isInferred(fragment) && !isBackward(fragment);
    };
    if (isBackward(host) && llvm::any_of(mover->getUsers(), isForward)) return false;
    return isInferred(mover) || isInferred(host);
  };
  mergeEverywhere(module, functions, Host::kRelative, rises, sinks);
  if (skips_entry_points) return;
  // A neighbour that a schedule may move must not take along work that others wait for.
  const auto isHarmless = [](FragmentOp mover, FragmentOp host) {
    return isInferred(mover) &&
           (!counterOf(host) ||
            llvm::all_of(mover->getUsers(), llvm::IsaPred<mlir::func::ReturnOp>));
  };
  mergeEverywhere(module, functions, Host::kNeighbour, isHarmless, isHarmless);
}

void mergeUserFragmentsIntoSchedulingUnits(ModuleOp module) {
  const auto isOneUnit = [](FragmentOp a, FragmentOp b) {
    return !isInferred(a) && !isInferred(b) && a.getStageId() == b.getStageId() &&
           (counterOf(a) == counterOf(b) || !counterOf(a) || !counterOf(b)) &&
           isBackward(a) == isBackward(b);
  };
  mergeEverywhere(module, mpmdFunctions(module), Host::kRelative, isOneUnit, isOneUnit);
}

}  // namespace tpusim::mpmd
