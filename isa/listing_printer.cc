// Prints a program as a listing, whose syntax listing.h shows.
#include <fmt/format.h>

#include <cmath>
#include <iomanip>
#include <sstream>

#include "isa/listing.h"
#include "isa/timing.h"

namespace tpusim::isa {
namespace {

std::string operandText(Operand operand, char placeholder, Format format) {
  if (!operand) return "_";
  if (!operand.isImmediate()) {
    return fmt::format("{}{}", kOperandLetters[static_cast<size_t>(operand.kind)], operand.value);
  }
  const bool is_data = placeholder == 'v' || placeholder == 's';
  if (is_data && format == Format::kF32 && std::isnormal(floatOf(operand.value))) {
    const std::string text = fmt::format("{}", floatOf(operand.value));
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
  const bool hex = placeholder == 'x' || std::abs(int64_t{operand.asSigned()}) >= 1 << 24;
  return hex ? fmt::format("{:#x}", operand.value) : std::to_string(operand.asSigned());
}

void printBuffer(std::ostream& out, size_t number, const Buffer& buffer) {
  out << "buffer b" << number << ' ' << std::quoted(buffer.name) << ' ' << nameOf(buffer.space)
      << ' ' << nameOf(buffer.role) << ' ' << buffer.type.str();
  if (buffer.tiling.axes > 0) out << " tiling:" << buffer.tiling.axes << 'x' << buffer.tiling.rows;
  if (buffer.copies != 1) out << " copies:" << buffer.copies;
  if (buffer.input >= 0) out << " operand:" << buffer.input;
  if (buffer.output >= 0) out << " result:" << buffer.output;
  if (buffer.view_of >= 0) out << " view_of:" << buffer.view_of;
  if (buffer.barrier >= 0) out << " barrier:" << buffer.barrier;
  if (buffer.in_vmem) out << " in_vmem";
  if (buffer.on_host) out << " on_host";
  if (buffer.of_scalar_subcore) out << " of_scalar_subcore";
  if (buffer.off_peak) out << " off_peak";
  if (buffer.regular) out << " regular";
  out << (buffer.is_control_input ? " steers\n" : "\n");
}

}  // namespace

std::string mnemonicOf(const Instruction& instruction) {
  std::string text(instruction.info().mnemonic);
  for (const Format format : {instruction.format, instruction.to}) {
    if (format != Format::kNone) text += fmt::format(".{}", nameOf(format));
  }
  const std::string_view unit = unitKindOf(instruction.opcode);
  return unit.empty() ? text : fmt::format("{}.{}{}", text, unit, instruction.unit);
}

std::string printInstruction(const Program& program, const Instruction& instruction) {
  std::string text;
  if (instruction.result) text = operandText(instruction.result, 'v', Format::kNone) + " = ";
  text += mnemonicOf(instruction) + " ";
  const Operand* next = instruction.operands.data();
  const auto take = [&](char placeholder) {
    return operandText(*next++, placeholder, instruction.format);
  };
  const std::string_view syntax = instruction.info().operands;
  for (size_t at = 0; at < syntax.size(); ++at) {
    if (syntax[at] != '%') {
      text += syntax[at];
    } else if (syntax[++at] != 'w') {
      text += take(syntax[at]);
    } else {
      const size_t rank = program.buffers[next->value].type.shape.size();
      text += take('b') + "[";
      for (size_t axis = 0; axis < rank; ++axis) {
        text += (axis ? ", " : "") + take('s');
        text += ":+" + take('s');
      }
      text += "]";
    }
  }
  return text;
}

std::string printListing(const Program& program) {
  std::ostringstream out;
  out << kListingMagic << ' ' << kListingVersion << "\nkernel " << std::quoted(program.name)
      << " device:" << std::quoted(program.device) << " vmem_limit:" << program.vmem_limit_bytes
      << (program.cores > 1 ? fmt::format(" cores:{}", program.cores) : "")
      << (program.isForSparseCores()
              ? fmt::format(" sparse_cores:{} vector_subcores:{}", program.subcores.sparse_cores,
                            program.subcores.vector_subcores)
              : "")
      << (program.subcores.tensor_cores > 0
              ? fmt::format(" tensor_cores:{}", program.subcores.tensor_cores)
              : "")
      << (program.checks_bounds ? "" : " no_bounds_checks")
      << (program.checks_semaphores ? "" : " no_semaphore_checks")
      << (program.scheduled ? " scheduled" : "")
      << (program.needs_values ? " needs_values\n" : "\n");
  for (const Warning& warning : program.warnings) {
    out << "warning " << std::quoted(warning.code) << ' ' << std::quoted(warning.message) << ' '
        << std::quoted(warning.location) << '\n';
  }
  for (size_t i = 0; i < program.buffers.size(); ++i) printBuffer(out, i, program.buffers[i]);
  for (size_t i = 0; i < program.sites.size(); ++i) {
    const Site& site = program.sites[i];
    out << "site @" << i << ' ' << std::quoted(site.file) << ' ' << site.line << ' '
        << std::quoted(site.what) << '\n';
  }
  for (size_t i = 0; i < program.blocks.size(); ++i) {
    out << "\nL" << i << (program.blocks[i].in_body ? ": body\n" : ":\n");
    int bundle = 0;
    for (const Instruction& instruction : program.blocks[i].instructions) {
      out << fmt::format("{:>6} {:<56} @{}",
                         instruction.joins_bundle ? "|" : fmt::format("{} ", bundle++),
                         printInstruction(program, instruction), instruction.site);
      if (instruction.cause != Cause::kKernel) out << ' ' << nameOf(instruction.cause);
      out << '\n';
    }
  }
  out << "end\n";
  return out.str();
}

}  // namespace tpusim::isa
