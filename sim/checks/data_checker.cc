#include "sim/checks/data_checker.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "isa/views.h"

namespace tpusim::sim {
namespace {

using isa::Instruction;
using isa::Opcode;

constexpr const char* kZeroRemedy =
    "If the kernel counts on zeros there, set uninitialized_memory=\"zero\".";

/// Whether the kernel has to write the buffer before its contents mean anything.
bool startsUnwritten(const isa::Buffer& buffer) {
  return buffer.input < 0 && buffer.view_of < 0 && buffer.space != isa::Space::kSemaphore;
}

/// Whether unwritten memory could affect control flow or an address. Inputs cannot, because the
/// pipeline fills their windows before the kernel reads them.
bool controlMayDependOnUnwritten(const isa::Program& program) {
  return std::ranges::any_of(program.buffers, [](const isa::Buffer& buffer) {
    return buffer.is_control_input && startsUnwritten(buffer) && buffer.role != isa::Role::kInput;
  });
}

std::string describe(const UndefinedOutput& output) {
  return fmt::format("{} of the {} elements of out{} are undefined, the first at [{}]",
                     output.count, product(output.buffer->type.shape), output.buffer->output,
                     fmt::join(output.first, ", "));
}

}  // namespace

DataChecker::DataChecker(DataContext& context, CoreView core, OutOfBoundsLoads& out_of_bounds_loads)
    : context_(context), core_(core), out_of_bounds_loads_(out_of_bounds_loads) {
  const isa::Program& program = context.program;
  if (!context.options.checks || !(context.has_results || controlMayDependOnUnwritten(program)))
    return;
  unwritten_ = std::make_unique<UndefinedTracker>(program, context.chip, core, context.has_results);
  if (context.options.fresh_memory == FreshMemory::kZero) return;
  for (uint32_t buffer = 0; buffer < program.buffers.size(); ++buffer) {
    if (startsUnwritten(program.buffers[buffer])) unwritten_->undefine(buffer);
  }
}

UndefinedTracker& DataChecker::outOfBounds() {
  if (!out_of_bounds_) {
    out_of_bounds_ = std::make_unique<UndefinedTracker>(
        context_.program, context_.chip, core_, context_.has_results, &out_of_bounds_loads_);
  }
  return *out_of_bounds_;
}

bool DataChecker::onScalar(const Instruction& instruction) {
  if (!unwritten_ && !out_of_bounds_) return true;
  const isa::Operands& in = instruction.operands;
  switch (instruction.opcode) {
    case Opcode::kCheckRange: checkControlOperand(instruction, in[0], "an address"); return true;
    case Opcode::kLimitRange:
    case Opcode::kLimitTrue: checkControlOperand(instruction, in[0], "a size"); return true;
    case Opcode::kCheckTrue: checkControlOperand(instruction, in[0], "a check"); return true;
    case Opcode::kCheckMultiple:
      return !(out_of_bounds_ && out_of_bounds_->siteOf(in[0])) &&
             !(unwritten_ && unwritten_->siteOf(in[0]));
    case Opcode::kDiscard:
      if (unwritten_) unwritten_->undefine(in[0].value);
      return true;
    default: break;
  }
  if (unwritten_) unwritten_->onScalar(instruction);
  if (out_of_bounds_) out_of_bounds_->onScalar(instruction);
  return true;
}

bool DataChecker::onCheckLoad(const Instruction& check) {
  const isa::Program& program = context_.program;
  const isa::BoxOperands box = isa::boxOperandsOf(check);
  for (size_t i = 0; i < box.bounds.size(); i += 2)
    checkControl(check, box.bounds[i], "an address");
  if (passes(check, program, core_)) {
    out_of_bounds_loads_.forget(check.site);
    return false;
  }

  const Box wanted = core_.boxOf(box);
  const isa::Buffer& buffer = wanted.storage->buffer();
  out_of_bounds_loads_.note(check.site, isa::baseOf(program, box.buffer), wanted);
  const bool is_window =
      !wanted.view && (buffer.role == isa::Role::kInput || buffer.role == isa::Role::kOutput);
  const std::string& what = context_.out_of_bounds_by_site[check.site] =
      describeOutOfBounds(wanted, is_window);
  if (program.checks_bounds && buffer.space == isa::Space::kVmem) {
    context_.warn({"load-out-of-bounds",
                   fmt::format("{}. A TPU's own bounds checks may halt at this load, even if "
                               "nothing uses its value. Clamp the index, or set "
                               "disable_bounds_checks in pltpu.CompilerParams",
                               what),
                   program.locationOf(check.site)});
  }
  const bool is_first = !out_of_bounds_;
  outOfBounds();
  return is_first;
}

bool DataChecker::onLanesOutOfBounds(const Instruction& load, const LaneAccess& access) {
  context_.out_of_bounds_by_site[load.site] = "a vector subcore reads " + access.out_of_bounds;
  const bool is_first = !out_of_bounds_;
  outOfBounds();
  return is_first;
}

bool DataChecker::followOutOfBoundsWith(DataChecker& holder) {
  if (!out_of_bounds_ && !holder.out_of_bounds_) return false;
  const bool is_first = !out_of_bounds_;
  outOfBounds();
  holder.outOfBounds();
  return is_first;
}

void DataChecker::onLanes(const Instruction& instruction, const LaneAccess& access,
                          DataChecker& holder) {
  if (unwritten_) unwritten_->onLanes(instruction, access, *holder.unwritten_);
  if (out_of_bounds_) out_of_bounds_->onLanes(instruction, access, *holder.out_of_bounds_);
}

void DataChecker::checkControlOperand(const Instruction& instruction, isa::Operand operand,
                                      std::string_view what) {
  const isa::Program& program = context_.program;
  if (const auto site = out_of_bounds_ ? out_of_bounds_->siteOf(operand) : std::nullopt) {
    const std::string& description = context_.out_of_bounds_by_site[*site];
    // Without bounds checks, a load past its buffer is one more read of memory that nothing wrote.
    if (program.checks_bounds || context_.options.fresh_memory != FreshMemory::kZero) {
      throw Error({.kind = ErrorKind::kFault,
                   .message = fmt::format("out of bounds: {}\n  That is in a load at {}. Its value "
                                          "is undefined, and decides {}",
                                          description, program.locationOf(*site), what),
                   .remedy = program.checks_bounds ? "" : kZeroRemedy});
    }
    context_.warn({"undefined-steering",
                   fmt::format("this line read out of bounds, and got zero: {}. The value decides "
                               "{} at {}. On a TPU the values and the cycles may both differ",
                               description, what, program.locationOf(instruction.site)),
                   program.locationOf(*site)});
  }
  if (const auto site = unwritten_ ? unwritten_->siteOf(operand) : std::nullopt) {
    context_.warn(
        {"undefined-steering",
         fmt::format("this line read memory that nothing had written, and the value "
                     "decides {} at {}. On a TPU the values and the cycles may both differ",
                     what, program.locationOf(instruction.site)),
         program.locationOf(*site)});
  }
}

void DataChecker::onCopy(const Box& source, DataChecker& receiver, const Box& target, bool adds) {
  if (unwritten_) unwritten_->onCopy(source, *receiver.unwritten_, target, adds);
  // Both cores are stopped at the end of a block, so a new tracker has no earlier instructions to
  // see.
  if (out_of_bounds_ || receiver.out_of_bounds_)
    outOfBounds().onCopy(source, receiver.outOfBounds(), target, adds);
}

void DataChecker::onCopyOutOfBounds(const Instruction& copy, const Box& source, const Box& target) {
  context_.out_of_bounds_by_site[copy.site] = fmt::format("a DMA reads {}", source.str());
  outOfBounds().undefine(target.clipped(), copy.site);
}

std::string DataChecker::explain(const Instruction& instruction) const {
  for (const isa::Operand operand : instruction.operands) {
    if (const auto site = unwritten_ ? unwritten_->siteOf(operand) : std::nullopt) {
      return fmt::format(
          "This follows from memory that nothing had written, which was read at {}. {}",
          context_.program.locationOf(*site), kZeroRemedy);
    }
  }
  return "";
}

std::vector<Warning> DataChecker::checkOutputs(std::string_view core) const {
  const isa::Program& program = context_.program;
  std::vector<Warning> warnings;
  if (!context_.has_results) return warnings;
  if (out_of_bounds_) {
    for (const UndefinedOutput& output : out_of_bounds_->undefinedOutputs()) {
      const std::string& what = context_.out_of_bounds_by_site[output.site];
      const std::string place = program.locationOf(output.site);
      if (program.checks_bounds) {
        throw Error({.kind = ErrorKind::kFault,
                     .message = fmt::format("out of bounds: {}\n  That is in a load at {}, in "
                                            "kernel '{}' on {}. Its value reaches a result: {}",
                                            what, place, program.name, core, describe(output)),
                     .remedy = "Clamp the index, or drop the value with jnp.where.",
                     .location = place,
                     .message_has_location = true});
      }
      warnings.push_back(
          {"undefined-output",
           fmt::format("{}. This line read out of bounds: {}", describe(output), what), place});
    }
  }
  if (!unwritten_) return warnings;
  for (const UndefinedOutput& output : unwritten_->undefinedOutputs()) {
    const bool was_read = output.site != kUnread;
    warnings.push_back(
        {"undefined-output",
         fmt::format("{}. {}", describe(output),
                     was_read ? "This line read memory that nothing had written: scratch and "
                                "output blocks start undefined, as does the part of a block "
                                "beyond its array"
                              : "The kernel never stored them"),
         program.locationOf(was_read ? output.site : 0)});
  }
  return warnings;
}

}  // namespace tpusim::sim
