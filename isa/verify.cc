// Implements `verify`, which checks everything that the scheduler and the simulator assume about a
// program.
#include <algorithm>
#include <bit>

#include "isa/error.h"
#include "isa/generation.h"
#include "isa/limits.h"
#include "isa/listing.h"
#include "isa/program.h"
#include "isa/views.h"

namespace tpusim::isa {
namespace {

/// Bounds the tables that are indexed by virtual register. One operation may pass the limit a
/// little.
constexpr uint32_t kMaxVirtualRegisters = 2 * limits::kInstructions;

void require(bool condition, std::string_view otherwise) {
  if (!condition) badInput("{}", otherwise);
}

bool formatsFit(const Instruction& instruction) {
  const Format from = instruction.format;
  const Format to = instruction.to;
  const bool word = from != Format::kNone && bitsOf(from) == 32;
  const Formats formats = instruction.info().formats;
  if ((from == Format::kNone) != (formats == Formats::kNone)) return false;
  if ((to == Format::kNone) != (formats < Formats::kConvert)) return false;
  switch (formats) {
    case Formats::kFloat: return from == Format::kF32;
    case Formats::kInteger: return word && !isFloat(from);
    case Formats::kWord:
    case Formats::kConvert: return word;
    case Formats::kArithmetic: return word || from == Format::kBf16;
    case Formats::kPack: return bitsOf(from) == 2 * bitsOf(to);
    case Formats::kUnpack: return bitsOf(from) < bitsOf(to);
    default: return true;
  }
}

bool kindFits(char placeholder, Kind kind) {
  if (placeholder == 'b' || placeholder == 'w') return kind == Kind::kBuffer;
  if (placeholder == 'l') return kind == Kind::kBlock;
  switch (kind) {
    case Kind::kImmediate: return true;
    case Kind::kVector: return placeholder == 'v' || placeholder == 'o' || placeholder == 'a';
    case Kind::kMask: return placeholder == 'm' || placeholder == 'a';
    case Kind::kScalar: return placeholder == 's';
    case Kind::kNone: return placeholder == 'o';
    default: return false;
  }
}

class Verifier {
 public:
  Verifier(const Program& program, const Generation& chip) : program_(program), chip_(chip) {}

  void verifyBlock(size_t number) {
    const std::vector<Instruction>& instructions = program_.blocks[number].instructions;
    for (const Instruction& instruction : instructions) {
      try {
        require(!endsBlock(instruction.opcode) || &instruction == &instructions.back(),
                "it must end its block");
        verifyOperands(instruction);
        verifyLimits(instruction);
        verifyTypes(instruction);
        verifyResources(instruction);
      } catch (const Error& error) {
        throw error.prefixed(fmt::format("kernel '{}', block L{}, `{}`", program_.name, number,
                                         mnemonicOf(instruction)));
      }
    }
    for (const auto& units : queued_) {
      if (std::ranges::count(units, 0) != kMaxUnits) {
        badInput("kernel '{}', block L{}: a result is never popped", program_.name, number);
      }
    }
  }

 private:
  void verifyRange(Operand operand) {
    if (operand.isRegister()) {
      const uint32_t count =
          program_.scheduled ? chip_.registers[operand.kind] : kMaxVirtualRegisters;
      require(operand.value < count, "the chip has no such register");
      if (!program_.scheduled) {
        if (operand.value >= files_.size()) files_.resize(2 * operand.value + 1, Kind::kNone);
        const Kind before = std::exchange(files_[operand.value], operand.kind);
        require(before == Kind::kNone || before == operand.kind,
                "two registers of different files have one number");
      }
    }
    require(operand.kind != Kind::kBuffer || operand.value < program_.buffers.size(),
            "there is no such buffer");
    require(operand.kind != Kind::kBlock || operand.value < program_.blocks.size(),
            "there is no such block");
  }

  void verifyOperands(const Instruction& instruction) {
    require(formatsFit(instruction), "it does not come in this format");
    require(instruction.site < program_.sites.size(), "there is no such site");
    require(instruction.unit < unitCount(chip_, instruction.opcode), "the chip has no such unit");
    const bool may_queue =
        program_.scheduled && infoOf(instruction.info().timing).fills != Queue::kNone;
    require(
        instruction.result.kind == instruction.info().result || (may_queue && !instruction.result),
        "its result is of the wrong kind");
    verifyRange(instruction.result);

    size_t next = 0;
    const auto take = [&](char placeholder) {
      require(next < instruction.operands.size(), "it has too few operands");
      const Operand operand = instruction.operands[next++];
      require(kindFits(placeholder, operand.kind), "an operand is of the wrong kind");
      verifyRange(operand);
      return operand;
    };
    const std::string_view syntax = instruction.info().operands;
    for (size_t at = syntax.find('%'); at != std::string_view::npos;
         at = syntax.find('%', at + 1)) {
      const Operand operand = take(syntax[at + 1]);
      if (syntax[at + 1] != 'w') continue;
      for (size_t i = 0; i < 2 * program_.buffers[operand.value].type.shape.size(); ++i) take('s');
    }
    require(next == instruction.operands.size(), "it has too many operands");
  }

  void requireSpace(Operand buffer, Space space) const {
    require(program_.buffers[buffer.value].space == space, "its buffer is in the wrong memory");
    require(program_.buffers[buffer.value].view_of < 0, "only a box can name a view");
  }

  /// Checks the immediates and buffers that the simulator indexes with.
  void verifyLimits(const Instruction& instruction) const {
    const Operands& operands = instruction.operands;
    const auto below = [&](size_t position, int64_t limit) {
      require(operands[position].value < limit, "an immediate is out of range");
    };
    switch (instruction.opcode) {
      case Opcode::kVLoad:
      case Opcode::kVStore:
      case Opcode::kVStoreMasked:
        below(kSublanes, 1 << chip_.sublanes);
        require(sublanesWithoutConflict(chip_, operands[kStride].asSigned(),
                                        operands[kSublanes].value) == operands[kSublanes].value,
                "two of its lines are in one bank");
        return requireSpace(operands[kBuffer], Space::kVmem);
      case Opcode::kSLoad:
      case Opcode::kSStore: return requireSpace(operands[kBuffer], Space::kSmem);
      case Opcode::kWait:
      case Opcode::kSignal:
      case Opcode::kSignalRemote:
      case Opcode::kSemRead: return requireSpace(operands[0], Space::kSemaphore);
      case Opcode::kVLoadLanes:
      case Opcode::kVStoreLanes:
      case Opcode::kVAddToLanes:
        below(operands.size() - 1, chip_.sparse_core.lanes + 1);
        require(baseOf(program_, operands[1].value) == operands[kBuffer].value &&
                    !program_.buffers[operands[1].value].type.shape.empty(),
                "its box must have an axis, and be in its buffer");
        return require(isSparseCoreVmem(program_.buffers[operands[kBuffer].value].space),
                       "its buffer must be in the VMEM of a SparseCore");
      case Opcode::kVPermuteLanes:
      case Opcode::kVScanAdd:
      case Opcode::kVScanMin:
      case Opcode::kVScanMax:
      case Opcode::kVScanCount:
      case Opcode::kVScanLast:
      case Opcode::kVSort:
        return require(
            program_.isForSparseCores() && operands[2].asSigned() == chip_.sparse_core.lanes,
            "it needs the lanes of a vector subcore");
      case Opcode::kFetchAndAdd:
        require(product(program_.buffers[operands[4].value].type.shape) == 1,
                "it fetches one element");
        requireSpace(operands[4], Space::kSmem);
        return requireSpace(operands[0], Space::kSmem);
      case Opcode::kStream:
      case Opcode::kStreamAdd:
      case Opcode::kDmaStart:
      case Opcode::kDmaRemote: {
        const DmaOperands dma = dmaOperandsOf(program_, instruction);
        const Buffer& source = program_.buffers[dma.source.buffer];
        const Buffer& target = program_.buffers[dma.target.buffer];
        require(source.space != Space::kSemaphore && target.space != Space::kSemaphore &&
                    bitsOf(source.type.format) == bitsOf(target.type.format),
                "it cannot copy between these buffers");
        if (dma.stream) {
          const Buffer& rows = program_.buffers[dma.stream->rows.buffer];
          require(
              rows.space == Space::kSubcoreVmem && bitsOf(rows.type.format) == 32 &&
                  dma.stream->source_axis < source.type.shape.size() &&
                  dma.stream->target_axis < target.type.shape.size(),
              "its rows must be words in a subcore's VMEM, and count along an axis of each box");
        }
        if (dma.sent_semaphore) requireSpace(dma.sent_semaphore, Space::kSemaphore);
        return requireSpace(dma.semaphore, Space::kSemaphore);
      }
      case Opcode::kVUnpack: return below(1, bitsOf(instruction.to) / bitsOf(instruction.format));
      case Opcode::kMatPush:
      case Opcode::kMatPushXpose:
      case Opcode::kMatPushSplit:
      case Opcode::kMatPushSplitXpose:
      case Opcode::kMatLatch: return below(operands.size() - 1, kStagingRegisters);
      case Opcode::kVGatherSublane:
        return require(chip_.vpu.features.contains(Feature::kSublaneGather),
                       "the VPU cannot gather");
      case Opcode::kLog:
        return require(program_.buffers[operands[0].value].space != Space::kSemaphore,
                       "it cannot print semaphores");
      case Opcode::kCheckLoad:
      case Opcode::kDiscard: {
        const Buffer& buffer = program_.buffers[operands[0].value];
        return require((buffer.space != Space::kHbm && buffer.space != Space::kSemaphore) &&
                           (buffer.view_of < 0 || instruction.opcode == Opcode::kCheckLoad),
                       "its buffer is in the wrong memory");
      }
      case Opcode::kMatJob: return require(!program_.scheduled, "a scheduled program has no jobs");
      case Opcode::kGridIndex: return below(0, 64);
      case Opcode::kVBcastLane: return below(1, TensorCore::kLanes);
      case Opcode::kVXposeEnd: return below(1, TensorCore::kLanes / chip_.sublanes + 1);
      case Opcode::kCheckMultiple:
        return require(operands[1].asSigned() > 0, "its divisor must be positive");
      default: return;
    }
  }

  void verifyTypes(const Instruction& instruction) const {
    const Timing timing = timingOf(chip_, instruction, std::nullopt);
    if (timing.pipe == Pipe::kMatPush || timing.pipe == Pipe::kMatMul) {
      require(timing.interval > 0, "the MXU does not take this format");
      require(!instruction.operands[1] || chip_.mxu.side > TensorCore::kLanes,
              "the MXU is one vreg wide");
    }
    const auto [first, end] = accumulatorsOf(chip_, instruction);
    require(first >= 0 && first <= end && end <= accumulatorVregs(chip_),
            "the MXU has no such accumulator");
    const bool on_vpu = instruction.result.kind == Kind::kVector && instruction.to != Format::kNone;
    require(!on_vpu || std::min(bitsOf(instruction.format), bitsOf(instruction.to)) == 32 ||
                chip_.converts(instruction.format, instruction.to),
            "the VPU has no such conversion");
    if (instruction.info().formats == Formats::kArithmetic && instruction.format == Format::kBf16) {
      require(chip_.vpu.features.contains(isComparison(instruction.info().alu)
                                              ? Feature::kBf16Compare
                                              : Feature::kBf16Arithmetic),
              "the VPU cannot do that in bf16");
    }
  }

  void verifyResources(const Instruction& instruction) {
    const Queue popped = queuePoppedBy(instruction.opcode);
    if (popped != Queue::kNone) {
      require(--queued_[popped][instruction.unit] >= 0, "its queue is empty");
    }
    queued_[infoOf(instruction.info().timing).fills][instruction.unit] +=
        queuedResults(chip_, instruction);
    require(queued_[Queue::kMat][instruction.unit] <= chip_.mxu.queue_depth, "its queue overflows");

    if (!instruction.joins_bundle) slots_.fill(0);
    const Timing timing = timingOf(chip_, instruction, program_.free_cause);
    require(timing.free || ++slots_[timing.slot] <= chip_.slots[timing.slot],
            "its bundle has no slot left");
  }

  const Program& program_;
  const Generation& chip_;
  EnumArray<Queue, std::array<int, kMaxUnits>> queued_{};
  EnumArray<Slot, int> slots_{};
  /// The register file of each virtual register.
  std::vector<Kind> files_;
};

void verifyBuffer(const Buffer& buffer, const Generation& chip) {
  const Shape& shape = buffer.type.shape;
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  const bool tiled = buffer.tiling.axes > 0;
  const bool on_host =
      buffer.space == Space::kHbm ||
      (buffer.space == Space::kSemaphore && buffer.type.format == Format::kS32 && !tiled);
  const bool fits =
      std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) &&
      elements < limits::kElements && std::ssize(shape) <= limits::kRank + 1 &&
      buffer.copies >= 1 && buffer.tiling.axes >= 0 &&
      buffer.tiling.axes <= std::min<int64_t>(2, std::ssize(shape)) &&
      (on_host ||
       (tiled == (buffer.space == Space::kVmem) && buffer.input < 0 && buffer.output < 0)) &&
      (!tiled || (std::has_single_bit(static_cast<unsigned>(buffer.tiling.rows)) &&
                  buffer.linesPerTile() >= 1 && buffer.linesPerTile() <= chip.sublanes));
  if (buffer.on_host && chip.dma.host_rate == 0)
    badInput("{} is in the host's memory, so the device file needs dma.host_gb_per_s", buffer.name);
  if (!fits) badInput("buffer '{}' has an impossible shape or tiling", buffer.name);
}

void verifyPositions(const std::vector<const Buffer*>& buffers, int Buffer::* position,
                     std::string_view what) {
  for (int next = 0; const Buffer* buffer : buffers) {
    if (buffer->*position != next)
      badInput("buffer '{}' is {} {}, where {} comes next", buffer->name, what, buffer->*position,
               next);
    ++next;
  }
}

void verifySubcores(const Program& program, const Generation& chip) {
  const auto [sparse_cores, vector_subcores, tensor_cores] = program.subcores;
  const int64_t subcores = int64_t{program.cores} - tensor_cores;
  const bool are_on_chip = sparse_cores <= chip.sparse_core.count && vector_subcores >= 0 &&
                           vector_subcores <= chip.sparse_core.subcores &&
                           (tensor_cores == 0 || tensor_cores == 1) && subcores > 0;
  const int64_t scalar_subcores = subcores - int64_t{sparse_cores} * vector_subcores;
  if (!are_on_chip || (scalar_subcores != 0 && scalar_subcores != sparse_cores))
    badInput("kernel '{}' is for subcores that {} does not have", program.name, chip.name);
  for (const Buffer& buffer : program.buffers) {
    if (buffer.of_scalar_subcore && (scalar_subcores == 0 || buffer.space != Space::kSmem))
      badInput("buffer '{}' must be in the SMEM of a scalar subcore that runs", buffer.name);
  }
}

void verifyView(const Buffer& view, const Program& program) {
  const Buffer* base =
      view.view_of < &view - program.buffers.data() ? &program.buffers[view.view_of] : nullptr;
  const auto bytes = [&](const Buffer& buffer) {
    return view.space == Space::kVmem ? buffer.bytes() : buffer.payloadBytes();
  };
  if (!base || base->view_of >= 0 || base->space != view.space || view.space == Space::kSemaphore ||
      view.input >= 0 || view.output >= 0 || bytes(*base) != bytes(view))
    badInput("buffer '{}' must be a view of an earlier buffer of its size", view.name);
}

}  // namespace

void verify(const Program& program, const Generation& chip) {
  if (program.device != chip.name) {
    badInput("kernel '{}' was compiled for {}, not {}", program.name, program.device, chip.name);
  }
  for (const Buffer& buffer : program.buffers) {
    verifyBuffer(buffer, chip);
    if (buffer.view_of >= 0) verifyView(buffer, program);
  }
  verifyPositions(program.inputs(), &Buffer::input, "operand");
  verifyPositions(program.outputs(), &Buffer::output, "result");
  if (program.isForSparseCores()) {
    verifySubcores(program, chip);
  } else if (program.cores < 1 || program.cores > chip.cores()) {
    badInput("kernel '{}' is for {} cores, and a launch on {} has {}", program.name, program.cores,
             chip.name, chip.cores());
  }
  Verifier verifier(program, chip);
  for (size_t block = 0; block < program.blocks.size(); ++block) verifier.verifyBlock(block);
}

}  // namespace tpusim::isa
