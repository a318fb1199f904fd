#include "sim/dataflow/graph.h"

#include <algorithm>
#include <set>

#include "isa/timing.h"
#include "sim/dataflow/memory_values.h"

namespace tpusim::sim::dataflow {
namespace {

using isa::Instruction;
using isa::Opcode;
using isa::Operand;
using isa::TimingClass;
using Kind = Node::Kind;

constexpr int kLanes = isa::TensorCore::kLanes;

bool isSupported(const Instruction& instruction, const Liveness& liveness) {
  const Opcode opcode = instruction.opcode;
  if (isa::isLaneAccess(opcode) || opcode == Opcode::kVToScalar || opcode == Opcode::kPopScalar ||
      opcode == Opcode::kSemRead)
    return false;
  if (isa::isStore(opcode) && !isa::isScalarSide(opcode)) {
    // The sublanes of such a store would overwrite each other.
    return instruction.operands[isa::kStride].value != 0 ||
           std::popcount(instruction.operands[isa::kSublanes].value) <= 1;
  }
  const bool has_state =
      isa::usesMxu(opcode) || instruction.info().timing == TimingClass::kTranspose;
  return !has_state || !liveness.areUnitsLive();
}

/// Whether the block gives away the memory of a buffer that it also uses. The order of the two
/// decides what is undefined afterwards.
bool discardsWhatItUses(const isa::Block& block) {
  std::set<uint32_t> discarded;
  for (const Instruction& instruction : block.instructions) {
    if (instruction.opcode == Opcode::kDiscard) discarded.insert(instruction.operands[0].value);
  }
  return std::ranges::any_of(block.instructions, [&](const Instruction& instruction) {
    return (isa::isLoad(instruction.opcode) || isa::isStore(instruction.opcode)) &&
           discarded.contains(instruction.operands[isa::kBuffer].value);
  });
}

int costOf(const Instruction& instruction) {
  const isa::OpcodeInfo& info = instruction.info();
  if (info.timing == TimingClass::kEup || info.timing == TimingClass::kReduce) return 6;
  return info.formats == isa::Formats::kNone ? 1 : 2;
}

/// Follows the block as the interpreter would, with a `Value` in place of each vreg.
class Builder {
 public:
  explicit Builder(const MxuArithmetic& mxu)
      : mxu_(mxu), sublanes_(mxu.chip().sublanes), memory_(graph_, sublanes_, read(isa::imm(0))) {}

  /// Returns false if the block cannot be compiled after all.
  bool add(const Instruction& instruction);
  std::optional<Graph> finish(const Liveness& liveness);

 private:
  struct Unit {
    EnumArray<isa::Queue, std::deque<Value>> queues;
    Node transpose{.kind = Kind::kTranspose};
    std::array<std::optional<Node>, isa::kStagingRegisters> staged;
    Value weights;
    boost::unordered_flat_map<int, Value> sums;
  };

  /// All that decides the result of an instruction that only computes.
  using Signature = boost::container::small_vector<uint64_t, 8>;

  Value read(Operand operand);
  /// Returns the position of a scalar register's present value among the captured scalars.
  uint32_t capture(Operand reg);
  std::optional<uint32_t> baseOf(const Instruction& access);
  void deliver(const Instruction& instruction, Value value);
  /// Adds a node for an instruction that the block does not have.
  Value addOwn(Opcode opcode, isa::Format format, std::initializer_list<Value> inputs);

  void noteReads(const Instruction& instruction);
  void addScalar(const Instruction& instruction);
  void addStore(const Instruction& store);
  void addComputed(const Instruction& instruction);
  void addTranspose(const Instruction& instruction);
  bool addPush(const Instruction& push);
  void addLatch(const Instruction& latch);
  void addMultiply(const Instruction& multiply);

  const MxuArithmetic& mxu_;
  int sublanes_;
  Graph graph_;
  /// By `Operand::key`: the present value of each vector operand, the position of each scalar
  /// register that has been captured since it was written, and the registers seen so far.
  boost::unordered_flat_map<uint64_t, Value> values_;
  boost::unordered_flat_map<uint64_t, uint32_t> captured_;
  boost::unordered_flat_set<uint64_t> seen_;
  uint32_t captures_ = 0;
  std::vector<Operand> written_;
  boost::unordered_flat_set<std::pair<uint32_t, uint32_t>> load_sites_;
  boost::unordered_flat_map<Signature, Value, boost::hash<Signature>> computed_;
  MemoryValues memory_;
  std::map<int, Unit> units_;
  /// Several MXUs often get the same weights, which the host needs only once.
  std::map<std::tuple<Opcode, isa::Format, std::vector<Value>>, Value> known_weights_;
};

Value Builder::read(Operand operand) {
  const auto [entry, is_new] = values_.try_emplace(operand.key());
  if (is_new) {
    graph_.operands.emplace_back(operand, graph_.areas);
    entry->second = graph_.add({.kind = Kind::kArea, .area = graph_.areas++});
  }
  return entry->second;
}

uint32_t Builder::capture(Operand reg) {
  const auto [entry, is_new] = captured_.try_emplace(reg.key(), captures_);
  if (is_new) {
    graph_.scalar_side.push_back({nullptr, reg});
    ++captures_;
  }
  return entry->second;
}

std::optional<uint32_t> Builder::baseOf(const Instruction& access) {
  const Operand base = access.operands[isa::kBase];
  return base.isRegister() ? std::optional(capture(base)) : std::nullopt;
}

void Builder::deliver(const Instruction& instruction, Value value) {
  if (!instruction.result) {
    const isa::Queue queue = isa::infoOf(instruction.info().timing).fills;
    return units_[instruction.unit].queues[queue].push_back(value);
  }
  values_[instruction.result.key()] = value;
  written_.push_back(instruction.result);
}

Value Builder::addOwn(Opcode opcode, isa::Format format, std::initializer_list<Value> inputs) {
  const auto isSame = [&](const Instruction& own) {
    return own.opcode == opcode && own.format == format;
  };
  auto& own = graph_.own_instructions;
  // These go in front of the copies with captured scalars, so that they are found at once.
  const auto found = std::ranges::find_if(own, isSame);
  const Instruction& instruction =
      found != own.end() ? *found : own.emplace_front(Instruction{opcode, format});
  return graph_.add(
      {.kind = Kind::kCompute, .lines = sublanes_, .instruction = &instruction, .inputs = inputs});
}

void Builder::noteReads(const Instruction& instruction) {
  for (const Operand operand : instruction.operands) {
    if (operand.isRegister() && seen_.insert(operand.key()).second)
      graph_.registers_read.push_back(operand);
  }
  seen_.insert(instruction.result.key());
  if (isa::isLoad(instruction.opcode) &&
      load_sites_.emplace(instruction.site, instruction.operands[isa::kBuffer].value).second)
    graph_.loads_by_site.push_back(&instruction);
}

void Builder::addScalar(const Instruction& instruction) {
  if (instruction.result || instruction.opcode == Opcode::kSStore ||
      instruction.opcode == Opcode::kCheckLoad)
    graph_.scalar_side.push_back({&instruction});
  captured_.erase(instruction.result.key());
}

void Builder::addStore(const Instruction& store) {
  const std::optional<uint32_t> base = baseOf(store);
  Value value = read(store.operands[isa::kStored]);
  if (store.opcode == Opcode::kVStoreMasked) {
    value = addOwn(Opcode::kVSelect, isa::Format::kNone,
                   {read(store.operands[isa::kStoreMask]), value, memory_.load(store, base)});
  }
  memory_.store(store, base, value);
}

void Builder::addComputed(const Instruction& instruction) {
  const isa::Operands& operands = instruction.operands;
  if (instruction.info().alu == isa::Alu::kMove) return deliver(instruction, read(operands[0]));
  Node node{.kind = Kind::kCompute,
            .lines = sublanes_,
            .cost = costOf(instruction),
            .instruction = &instruction};
  for (size_t i = 0; i < isa::vectorOperandsOf(instruction.opcode); ++i)
    node.inputs.push_back(read(operands[i]));
  // The register allocator recomputes cheap values, and the host needs each only once.
  Signature signature{static_cast<uint64_t>(instruction.opcode),
                      static_cast<uint64_t>(instruction.format),
                      static_cast<uint64_t>(instruction.to)};
  for (const Value input : node.inputs)
    signature.push_back(uint64_t{input.node} << 32 | static_cast<uint32_t>(input.line));
  for (size_t i = node.inputs.size(); i < operands.size(); ++i) {
    const bool is_scalar = operands[i].kind == isa::Kind::kScalar;
    signature.push_back(
        Operand{operands[i].kind, is_scalar ? capture(operands[i]) : operands[i].value}.key());
  }
  const auto [known, is_new] = computed_.try_emplace(std::move(signature));
  if (!is_new) return deliver(instruction, known->second);

  if (std::ranges::count(operands, isa::Kind::kScalar, &Operand::kind) > 0) {
    Instruction& copy = graph_.own_instructions.emplace_back(instruction);
    for (Operand& operand : copy.operands) {
      if (operand.kind == isa::Kind::kScalar) operand.value = capture(operand);
    }
    node.instruction = &copy;
  }
  deliver(instruction, known->second = graph_.add(std::move(node)));
}

void Builder::addTranspose(const Instruction& instruction) {
  Node& transpose = units_[instruction.unit].transpose;
  transpose.inputs.push_back(read(instruction.operands[0]));
  if (instruction.opcode != Opcode::kVXposeEnd) return;
  const int results = instruction.operands[1].asSigned();
  transpose.lines = results * sublanes_;
  transpose.cost = 4 * results;
  const Value all = graph_.add(std::exchange(transpose, {.kind = Kind::kTranspose}));
  for (int i = 0; i < results; ++i) deliver(instruction, {all.node, i * sublanes_});
}

bool Builder::addPush(const Instruction& push) {
  std::optional<Node>& staged = units_[push.unit].staged[isa::stagingRegisterOf(push)];
  if (!staged) {
    staged = {.kind = Kind::kWeights,
              .lines = static_cast<int>(mxu_.floatsOfWeights() / kLanes),
              .instruction = &push};
  }
  // Pushes of different kinds may leave gaps, which hold what earlier weights left there.
  const Instruction& first = *staged->instruction;
  if (first.opcode != push.opcode || first.format != push.format ||
      !first.operands[1] != !push.operands[1])
    return false;
  for (const int half : {0, 1}) staged->inputs.push_back(read(push.operands[half]));
  staged->weights.add(push, sublanes_);
  return true;
}

void Builder::addLatch(const Instruction& latch) {
  Unit& unit = units_[latch.unit];
  Node weights = std::exchange(unit.staged[isa::stagingRegisterOf(latch)], std::nullopt).value();
  weights.cost = 1 + weights.weights.depth * weights.weights.columns / (4 * kLanes);
  const auto [entry, is_new] =
      known_weights_.try_emplace({weights.instruction->opcode,
                                  weights.instruction->format,
                                  {weights.inputs.begin(), weights.inputs.end()}});
  if (is_new) entry->second = graph_.add(std::move(weights));
  unit.weights = entry->second;
}

void Builder::addMultiply(const Instruction& multiply) {
  Unit& unit = units_[multiply.unit];
  const WeightsShape shape = graph_.nodes[unit.weights.node].weights;
  const int results = isa::productVregs(mxu_.chip(), multiply.format);
  const isa::Summation* summation = mxu_.summationFor({multiply.format, shape.format});
  const Value product =
      graph_.add({.kind = Kind::kProduct,
                  .lines = results * sublanes_,
                  .cost = 1 + results * sublanes_ * shape.depth / (summation ? 8 : 32),
                  .instruction = &multiply,
                  .inputs = {read(multiply.operands[0]), read(multiply.operands[1]), unit.weights},
                  .weights = shape,
                  .summation = summation});
  for (int i = 0; i < results; ++i) {
    const Value result{product.node, i * sublanes_};
    if (multiply.opcode == Opcode::kMatMul) {
      deliver(multiply, result);
    } else if (const auto [sum, is_first] =
                   unit.sums.try_emplace(multiply.operands[2].asSigned() + i, result);
               !is_first) {
      sum->second = addOwn(Opcode::kVAdd, isa::wideFormat(multiply.format), {sum->second, result});
    }
  }
}

bool Builder::add(const Instruction& instruction) {
  noteReads(instruction);
  const Opcode opcode = instruction.opcode;
  const TimingClass timing = instruction.info().timing;
  if (timing == TimingClass::kMatPush) return addPush(instruction);
  if (isa::isScalarSide(opcode)) {
    addScalar(instruction);
  } else if (timing == TimingClass::kLoad) {
    deliver(instruction, memory_.load(instruction, baseOf(instruction)));
  } else if (timing == TimingClass::kStore) {
    addStore(instruction);
  } else if (timing == TimingClass::kTranspose) {
    addTranspose(instruction);
  } else if (timing == TimingClass::kMatLatch) {
    addLatch(instruction);
  } else if (timing == TimingClass::kMatMul) {
    addMultiply(instruction);
  } else if (opcode == Opcode::kPopAcc) {
    auto& sums = units_[instruction.unit].sums;
    const auto sum = sums.find(instruction.operands[0].asSigned());
    deliver(instruction, sum != sums.end() ? sum->second : read(isa::imm(0)));
    if (sum != sums.end()) sums.erase(sum);
  } else if (isa::isPop(opcode)) {
    std::deque<Value>& queue = units_[instruction.unit].queues[isa::queuePoppedBy(opcode)];
    deliver(instruction, queue.front());
    queue.pop_front();
  } else {
    addComputed(instruction);
  }
  return true;
}

std::optional<Graph> Builder::finish(const Liveness& liveness) {
  if (!memory_.finish(liveness)) return std::nullopt;
  boost::unordered_flat_set<uint64_t> done;
  for (const Operand reg : written_) {
    if (!liveness.isLive(reg) || !done.insert(reg.key()).second) continue;
    graph_.results.emplace_back(reg, graph_.areas);
    const Value target = graph_.add({.kind = Kind::kArea, .area = graph_.areas++});
    graph_.add({.kind = Kind::kStore, .lines = sublanes_, .inputs = {read(reg)}, .target = target});
  }
  return std::move(graph_);
}

}  // namespace

Value Graph::add(Node node) {
  nodes.push_back(std::move(node));
  return {static_cast<uint32_t>(nodes.size() - 1)};
}

bool Graph::isMostlyProducts() const {
  int64_t excess = 0;
  for (const Node& node : nodes) excess += node.kind == Kind::kProduct ? node.cost : -node.cost;
  return excess > 0;
}

std::optional<Graph> graphOf(const isa::Block& block, const Liveness& liveness,
                             const MxuArithmetic& mxu) {
  if (discardsWhatItUses(block)) return std::nullopt;
  Builder builder(mxu);
  for (const Instruction& instruction : block.instructions) {
    if (isa::endsBlock(instruction.opcode)) break;
    if (!isSupported(instruction, liveness) || !builder.add(instruction)) return std::nullopt;
  }
  return builder.finish(liveness);
}

}  // namespace tpusim::sim::dataflow
