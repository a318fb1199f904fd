// The pass `program-fuse`. It walks a block backwards, so the users of an operation are already in
// fusions when it reaches that operation. It then decides whether the operation joins those fusions
// or is stored to memory. The rules follow XLA's:
//
//   - Views, iotas and splats are redone wherever they are needed.
//   - An operation with one user joins it. A fusion holds at most one dot and one reduction of
//     that, so a softmax reads its operand three times and a layer norm does too.
//   - Cheap work joins a dot's operand, such as the cast and the scales of narrow weights.
//   - An operation with several users is redone in each if that reads no more bytes. Otherwise it
//     becomes one more result of the first of them.
#include <mlir/IR/Iterators.h>
#include <mlir/Transforms/RegionUtils.h>

#include <deque>

#include "compiler/program/fuse/iteration.h"
#include "compiler/program/ir/attribute_names.h"
#include "compiler/program/steps.h"

namespace tpusim::program {
namespace {

/// Limits on `costOf`, summed over the work that would be redone: under a broadcast, for each tile
/// of a dot that uses it again and again, and in each of several fusions.
constexpr int kMostBroadcastCost = 4;
constexpr int kMostOperandCost = 6;
constexpr int kMostDuplicatedCost = 16;
/// An operand that meets no more rows or columns than this is computed just once.
constexpr int64_t kOneTile = 512;
constexpr int64_t kLargeDotPoints = int64_t{1} << 37;

bool isHero(Operation* op) { return isa<hlo::DotGeneralOp, hlo::ReduceOp>(op); }
bool isUpdate(Operation* op) { return isa<hlo::DynamicUpdateSliceOp, PutSlabsOp>(op); }
/// A splat adds nothing to a fusion's loops, so it always joins.
bool isSplat(Operation* op) { return isGenerator(op) && !isa<hlo::IotaOp>(op); }
bool isFusible(Operation* op) {
  const bool has_kernel =
      isElementwise(op) || isView(op) || isGenerator(op) || isHero(op) || isUpdate(op);
  return has_kernel && countOf(op->getResult(0)) > 0;
}

/// The cost of recomputing a value from the arrays that will probably be stored anyway.
class Upstream {
 public:
  explicit Upstream(Operation* op) : own_(op->getResult(0)) { follow(op, countOf(own_), true); }

  int cost = 0;
  int64_t largest_array = 0;

  bool readsNoMore() const { return 4 * bytes_ <= 5 * bytesOf(own_); }
  /// Whether the operation is better fused into the end of the one dot or reduction that it is
  /// computed from.
  bool belongsToHero() const { return ends_hero_ && bytesOf(own_) <= bytes_; }

 private:
  static constexpr size_t kFarthest = 64;

  static bool combinesArrays(Operation* op) {
    return llvm::count_if(op->getOperands(), [](Value operand) {
             return !operand.getDefiningOp<hlo::BroadcastInDimOp>() && !splatOf(operand);
           }) > 1;
  }

  void follow(Operation* op, int64_t elements, bool is_only_use) {
    if (16 * elements >= countOf(own_)) cost += costOf(op);
    for (const Value operand : op->getOperands()) {
      if (!seen_.insert(operand).second) continue;
      Operation* maker = operand.getDefiningOp();
      const int64_t read = std::min(elements, countOf(operand));
      const bool is_chain = is_only_use && maker && maker->getBlock() == op->getBlock() &&
                            llvm::all_equal(operand.getUsers()) &&
                            countOf(operand) == countOf(own_);
      if (maker && isGenerator(maker)) continue;
      const bool is_redone =
          maker && seen_.size() < kFarthest && maker->getBlock() == op->getBlock() &&
          (isView(maker) || (isElementwise(maker) &&
                             (llvm::all_equal(operand.getUsers()) || !combinesArrays(maker))));
      if (is_redone) {
        follow(maker, read, is_chain);
        continue;
      }
      bytes_ += read * storedBitsOf(elementOf(operand)) / 8;
      ends_hero_ |= is_chain && isHero(maker);
      if (maker) largest_array = std::max(largest_array, bytesOf(operand));
    }
  }

  Value own_;
  llvm::DenseSet<Value> seen_;
  int64_t bytes_ = 0;
  bool ends_hero_ = false;
};

struct Group {
  Operation* root;
  /// The operations of the fusion, in reverse program order.
  llvm::SetVector<Operation*> members;
  Values stored;
  /// If the fusion has a dot, the rows, columns and depth that the MXU gets at a time, each capped
  /// where more would not help.
  Sizes dot_sizes;
};

Sizes dotSizesOf(const Iteration& iteration) {
  if (!iteration.dot) return {};
  Plane free = iteration.planes[Stage::kOuter];
  if (iteration.streamed == Stage::kRhs) std::swap(free[0], free[1]);
  // A large dot needs large blocks too, or it would fetch its operands too often.
  const bool is_large = iteration.pointsOf(Stage::kLhs) >= kLargeDotPoints &&
                        std::min(iteration.sizeOf(free[0]), iteration.sizeOf(free[1])) >= kOneTile;
  return llvm::map_to_vector(std::array{free[0], free[1], iteration.depth}, [&](int variable) {
    return std::min(iteration.sizeOf(variable), is_large ? 2 * kOneTile : kOneTile);
  });
}

class BlockFuser {
 public:
  /// No array of more than `room` bytes is stored if it can be computed again instead.
  BlockFuser(Block& block, int64_t room) : block_(block), room_(room) {}

  void run() {
    for (Operation& op : llvm::reverse(block_)) {
      if (isFusible(&op) && !op.use_empty()) place(&op);
    }
    const SmallVector<Operation*> originals = llvm::to_vector(llvm::make_pointer_range(block_));
    for (const Group& group : llvm::reverse(groups_)) build(group);
    for (Operation* op : llvm::reverse(originals)) {
      if (isFusible(op) && !stays_.contains(op)) {
        op->erase();
        continue;
      }
      op->walk([&](Operation* user) {
        for (mlir::OpOperand& use : user->getOpOperands())
          use.set(results_.lookupOrDefault(use.get()));
      });
    }
  }

 private:
  struct Users {
    /// The fusions that use the value, in program order.
    SmallVector<Group*> groups;
    /// The first operation that needs the value as an array.
    Operation* first_other = nullptr;
  };

  Users usersOf(Operation* op) const {
    Users users;
    for (mlir::OpOperand& use : op->getUses()) {
      Operation* user = block_.findAncestorOpInBlock(*use.getOwner());
      const SmallVector<Group*> groups = groups_of_.lookup(user);
      const auto needsArray = [&](Operation* reader) {
        if (!users.first_other || reader->isBeforeInBlock(users.first_other))
          users.first_other = reader;
      };
      if (!isFusible(user) || stays_.contains(user)) needsArray(user);
      for (Group* group : groups) {
        if (isTakenAsArray(use)) {
          needsArray(group->root);
        } else if (!llvm::is_contained(users.groups, group)) {
          users.groups.push_back(group);
        }
      }
    }
    llvm::sort(users.groups, [](Group* a, Group* b) { return a->root->isBeforeInBlock(b->root); });
    return users;
  }

  static Values usedResults(Operation* op) {
    return llvm::to_vector_of<Value>(llvm::make_filter_range(
        op->getResults(), [](Value result) { return !result.use_empty(); }));
  }

  static std::optional<Iteration> iterationWith(const Group& group, Operation* op,
                                                ValueRange more = {}) {
    Values stored = group.stored;
    llvm::append_range(stored, more);
    const auto isMember = [&](Operation* each) {
      return each == op || group.members.contains(each) || isSplat(each);
    };
    return iterationOf(group.root, isMember, stored);
  }

  /// Whether the work of `op` is small enough to be redone as often as `iteration` would.
  bool isWorthRedoing(const Iteration& iteration, Operation* op) const {
    if (isHero(op) || isGenerator(op) || (isView(op) && !isa<hlo::TransposeOp>(op))) return true;
    const Upstream upstream(op);
    return llvm::all_of(iteration.terms, [&](const Term& term) {
      if (term.value.getDefiningOp() != op || term.is_leaf) return true;
      const int64_t repeats = iteration.pointsOf(term.stage) / iteration.elementsAt(term.at);
      if (!feedsDot(term.stage))
        return repeats <= 1 || isView(op) ||
               (upstream.cost <= kMostBroadcastCost && !upstream.belongsToHero());
      if (upstream.belongsToHero() || upstream.largest_array > room_) return false;
      return isView(op) || repeats <= kOneTile ||
             (upstream.cost <= kMostOperandCost && upstream.readsNoMore());
    });
  }

  /// The group with `op` added, if that is possible and worthwhile.
  std::optional<Group> extended(Group group, Operation* op, bool is_stored = false) const {
    const Values more = is_stored ? usedResults(op) : Values();
    const std::optional<Iteration> iteration = iterationWith(group, op, more);
    if (!iteration || !isWorthRedoing(*iteration, op)) return std::nullopt;
    // A view must not cut the dot's axes into pieces so small that the MXU idles. The windows of a
    // convolution are exempt.
    if (isa<hlo::DotGeneralOp>(op)) group.dot_sizes = groupOf(op).dot_sizes;
    const Sizes sizes = dotSizesOf(*iteration);
    if (!isa<WindowsOp, SlabsOp>(op) && !llvm::equal(sizes, group.dot_sizes, std::greater_equal()))
      return std::nullopt;
    group.dot_sizes = sizes;
    group.members.insert(op);
    group.stored.append(more);
    return group;
  }

  static Group groupOf(Operation* root) {
    Group group{.root = root, .stored = usedResults(root)};
    group.members.insert(root);
    const std::optional<Iteration> iteration = iterationWith(group, root);
    if (!iteration) compiler::unsupportedOperation(root);
    group.dot_sizes = dotSizesOf(*iteration);
    return group;
  }

  /// Adds `op` to all of the groups, or to none. Returns whether it did.
  bool join(ArrayRef<Group*> groups, Operation* op, bool is_stored = false) {
    SmallVector<Group, 1> larger;
    for (const Group* group : groups) {
      std::optional<Group> own = extended(*group, op, is_stored);
      if (!own) return false;
      larger.push_back(std::move(*own));
    }
    for (const auto [group, own] : llvm::zip(groups, larger)) {
      *group = std::move(own);
      groups_of_[op].push_back(group);
    }
    return true;
  }

  bool isWorthDuplicating(Operation* op) const {
    if (bytesOf(op->getResult(0)) > room_) return true;
    if (isHero(op)) return false;
    const Upstream upstream(op);
    return upstream.cost <= kMostDuplicatedCost && upstream.readsNoMore() &&
           !upstream.belongsToHero();
  }

  void place(Operation* op) {
    const Users users = usersOf(op);
    if (isView(op) || isGenerator(op)) {
      bool is_needed = users.first_other != nullptr;
      for (Group* group : users.groups) {
        if (isSplat(op)) {
          group->members.insert(op);
        } else if (!join(group, op)) {
          is_needed = true;
        }
      }
      if (!is_needed) return;
      const bool is_literal = isa<hlo::ConstantOp>(op) && countOf(op->getResult(0)) == 1;
      if (isa<hlo::ReshapeOp>(op) || is_literal) return (void)stays_.insert(op);
    } else if (!isUpdate(op) && !users.groups.empty()) {
      if (!users.first_other && (users.groups.size() == 1 || isWorthDuplicating(op)) &&
          join(users.groups, op))
        return;
      Group* first = users.groups.front();
      const bool is_in_time = !users.first_other || first->root->isBeforeInBlock(users.first_other);
      if (is_in_time && join(first, op, /*is_stored=*/true)) return;
    }
    groups_of_[op].push_back(&groups_.emplace_back(groupOf(op)));
  }

  /// The operation that a profile names the fusion after: its dot, its reduction, or its root.
  static Operation* mainOperationOf(const Group& group) {
    const auto rank = [](Operation* op) { return op->hasAttr(kKindAttr) ? 2 : isHero(op) ? 1 : 0; };
    return *llvm::max_element(group.members,
                              [&](Operation* a, Operation* b) { return rank(a) < rank(b); });
  }

  void build(const Group& group) {
    mlir::OpBuilder builder(group.root);
    Operation* main_operation = mainOperationOf(group);
    auto fusion = FusionOp::create(builder, main_operation->getLoc(),
                                   ValueRange(group.stored).getTypes(), ValueRange());
    Block* body = builder.createBlock(&fusion.getBody());
    DenseMap<Value, Value> arguments;
    mlir::IRMapping copies;
    int64_t flops = 0;
    for (Operation* member : llvm::reverse(group.members)) {
      Operation* copy = builder.clone(*member, copies);
      requireSelfContained(copy);
      for (mlir::OpOperand& use : member->getOpOperands()) {
        if (copies.contains(use.get()) && !isTakenAsArray(use)) continue;
        Value& argument = arguments[use.get()];
        if (!argument) {
          argument = body->addArgument(use.get().getType(), main_operation->getLoc());
          fusion.getInputsMutable().append(results_.lookupOrDefault(use.get()));
        }
        copy->setOperand(use.getOperandNumber(), argument);
      }
      // A dot that is recomputed in several fusions counts its FLOPs only once.
      const auto own = member->getAttrOfType<mlir::IntegerAttr>(kFlopsAttr);
      if (own && groups_of_[member].front() == &group) flops += own.getInt();
    }
    hlo::ReturnOp::create(
        builder, main_operation->getLoc(),
        llvm::map_to_vector(group.stored, [&](Value value) { return copies.lookup(value); }));
    if (const mlir::Attribute kind = main_operation->getAttr(kKindAttr)) {
      fusion->setAttr(kKindAttr, kind);
      fusion->setAttr(kFlopsAttr, builder.getI64IntegerAttr(flops));
    }
    results_.map(group.stored, fusion.getResults());
  }

  static void requireSelfContained(Operation* op) {
    llvm::SetVector<Value> captured;
    mlir::getUsedValuesDefinedAbove(op->getRegions(), captured);
    if (!captured.empty())
      unsupported(op, "a reduction whose function reads an array from outside");
  }

  Block& block_;
  int64_t room_;
  /// The fusions so far, in reverse program order.
  std::deque<Group> groups_;
  DenseMap<Operation*, SmallVector<Group*>> groups_of_;
  /// The reshapes and the constants that stay outside fusions, whether or not some have a copy.
  llvm::DenseSet<Operation*> stays_;
  /// From each stored value to the result of its fusion.
  mlir::IRMapping results_;
};

/// Gives each region its own copy of what costs nothing to make, so that it can be fused there.
void copyGeneratorsIntoRegions(func::FuncOp main) {
  const auto costsNothing = [](Operation* op) {
    return isGenerator(op) || (isa<hlo::BroadcastInDimOp>(op) &&
                               countOf(op->getOperand(0)) < countOf(op->getResult(0)));
  };
  main.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation* op) {
    if (!costsNothing(op)) return;
    DenseMap<Block*, Operation*> copies;
    for (mlir::OpOperand& use : llvm::make_early_inc_range(op->getUses())) {
      Block* block = use.getOwner()->getBlock();
      if (block == op->getBlock()) continue;
      Operation*& copy = copies[block];
      if (!copy) copy = mlir::OpBuilder::atBlockBegin(block).clone(*op);
      use.set(copy->getResult(0));
    }
  });
}

/// Removes the optimization barriers, whose only purpose was to keep fusions apart.
void removeBarriers(func::FuncOp main) {
  main.walk([](hlo::BarrierOp barrier) { replace(barrier, barrier.getOperands()); });
}

}  // namespace

void fuse(ModuleOp module, const isa::Generation& chip) {
  func::FuncOp main = mainOf(module);
  const int64_t capacity = chip.memory.hbm_bytes * chip.cores();
  int64_t room = capacity;
  for (const Value argument : main.getArguments()) room -= bytesOf(argument);
  copyGeneratorsIntoRegions(main);
  for (Block* block : programBlocksOf(module))
    BlockFuser(*block, std::max(room, capacity / 4)).run();
  removeBarriers(main);
}

}  // namespace tpusim::program
