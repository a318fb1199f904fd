// Printing, assertions and delays. sim/core/log.h explains the fields of a printed text.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/lower/operations/addressing.h"

namespace tpusim::compiler {
namespace {

/// Sets the text that the following instructions print, or give in their fault.
void say(Lowering& l, Operation* op, std::string text) {
  isa::Site site = siteOf(op->getLoc());
  site.what = std::move(text);
  l.setOrigin(site, causeOf(op));
}

std::string literal(StringRef text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '{' || c == '\n') {
      escaped += c == '{' ? "{brace}" : "{newline}";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

void lowerLog(Lowering& l, tpu::LogOp log) {
  std::string text;
  SmallVector<Value> printed;
  const auto field = [&](Value value, char style) {
    if (llvm::isa<VectorType>(value.getType())) unsupported(log, "a vector among printed scalars");
    Format format = formatOf(value.getType(), log);
    if (style == 'u' && !isa::isFloat(format))
      format = isa::integerFormat(isa::bitsOf(format), false);
    text += fmt::format("{{{}}}", style == 'x' ? "hex" : isa::nameOf(format));
    printed.push_back(value);
  };
  StringRef rest = log.getTag();
  while (log.getFormatted() && rest.contains('$')) {
    const auto [before, after] = rest.split('$');
    text += literal(before);
    StringRef spec = after;
    // Hexadecimal, signed, unsigned or float.
    const char style = !spec.empty() && StringRef("xsuf").contains(spec[0]) ? spec[0] : 0;
    spec = spec.drop_front(style ? 1 : 0);
    size_t number = 0;
    const bool is_field = !spec.consumeInteger(10, number) && number < log.getInputs().size();
    if (is_field) {
      field(log.getInputs()[number], style);
    } else {
      text += '$';
    }
    rest = is_field ? spec : after;
  }
  text += literal(rest);
  for (const Value input : log.getFormatted() ? ValueRange() : ValueRange(log.getInputs())) {
    text += text.empty() ? "" : " ";
    field(input, /*style=*/0);
  }

  const int64_t count = std::ssize(printed);
  const Operand words =
      l.ownBuffer({.name = "printed", .space = isa::Space::kSmem, .type = {Format::kU32, {count}}});
  for (int64_t i = 0; i < count; ++i)
    l.emit(Opcode::kSStore, {words, imm(0), imm(i), l.operand(printed[i])});
  say(l, log, text);
  l.emit(Opcode::kLog, {words, imm(0), imm(count)});
}

void lowerLogBuffer(Lowering& l, tpu::LogBufferOp log) {
  const RefView view = viewOf(log.getInput(), log);
  if (view.buffer.space == isa::Space::kSemaphore) unsupported(log, "printing semaphores");
  const isa::Operands box = boxOf(l, view);
  say(l, log,
      fmt::format("{}{{array {}}}", literal(log.getTag()),
                  isa::nameOf(formatOf(log.getInput().getType(), log))));
  l.emit(Opcode::kLog, box);
}

}  // namespace

bool lowerDebugging(Lowering& lowering, Operation* op) {
  if (auto log = dyn_cast<tpu::LogOp>(op)) {
    lowerLog(lowering, log);
  } else if (auto log = dyn_cast<tpu::LogBufferOp>(op)) {
    lowerLogBuffer(lowering, log);
  } else if (auto assertion = dyn_cast<mlir::cf::AssertOp>(op)) {
    say(lowering, op, llvm::join(llvm::split(assertion.getMsg(), '\n'), " "));
    lowering.emit(op->hasAttr(tpu::kLimitAttr) ? Opcode::kLimitTrue : Opcode::kCheckTrue,
                  {lowering.operand(assertion.getArg())});
  } else if (auto delay = dyn_cast<tpu::DelayOp>(op)) {
    lowering.emit(Opcode::kDelay, {lowering.operand(delay.getNanos())});
  } else {
    return false;
  }
  return true;
}

}  // namespace tpusim::compiler
