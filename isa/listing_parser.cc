// Parses a listing, whose syntax listing.h shows. Each line is split into tokens, and its first
// word says what it declares. An instruction's operands are read as its row in instructions.def
// describes them.
#include <cctype>
#include <charconv>
#include <deque>
#include <sstream>

#include "isa/error.h"
#include "isa/listing.h"
#include "isa/timing.h"

namespace tpusim::isa {
namespace {

/// The words, numbers and strings of one line. Punctuation only separates them.
class Tokens {
 public:
  explicit Tokens(std::string_view line) {
    const auto in_word = [&](size_t at) {
      const char c = line[at];
      const bool exponent_sign = c == '+' && at > 0 && line[at - 1] == 'e';
      const bool minus = c == '-' && line.substr(at, 2) != "->";
      return std::isalnum(static_cast<unsigned char>(c)) || minus || exponent_sign ||
             std::string_view("._@|=").find(c) != std::string_view::npos;
    };
    for (size_t at = 0; at < line.size() && line[at] != '#'; ++at) {
      if (line[at] == '"') {
        std::string& text = tokens_.emplace_back();
        while (++at < line.size() && line[at] != '"') {
          text += line[at] == '\\' && at + 1 < line.size() ? line[++at] : line[at];
        }
        if (at == line.size()) badInput("a string is not closed");
      } else if (in_word(at)) {
        std::string& text = tokens_.emplace_back(1, line[at]);
        while (at + 1 < line.size() && in_word(at + 1)) text += line[++at];
      }
    }
  }

  bool empty() const { return tokens_.empty(); }
  std::string_view peek(size_t ahead = 0) const {
    return ahead < tokens_.size() ? std::string_view(tokens_[ahead]) : "";
  }
  std::string take() {
    if (empty()) badInput("the line ends too soon");
    std::string token = std::move(tokens_.front());
    tokens_.pop_front();
    return token;
  }
  bool accept(std::string_view word) {
    if (peek() != word) return false;
    tokens_.pop_front();
    return true;
  }
  bool atNumber() const {
    return !peek().empty() && std::isdigit(static_cast<unsigned char>(peek()[0]));
  }

 private:
  std::deque<std::string> tokens_;
};

template <typename T>
T numberIn(std::string_view text, auto... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc() || end != text.data() + text.size())
    badInput("'{}' is not a number", text);
  return value;
}

template <typename Enum>
Enum named(std::string_view name, std::string_view what) {
  for (const Enum value : all<Enum>()) {
    if (nameOf(value) == name) return value;
  }
  badInput("'{}' is not a {}", name, what);
}

/// Takes a name such as "b3", which must have the next number in its sequence.
void takeLabel(Tokens& tokens, char letter, size_t number) {
  const std::string expected = fmt::format("{}{}", letter, number);
  if (!tokens.accept(expected)) badInput("expected {}, not '{}'", expected, tokens.peek());
}

Operand parseOperand(std::string_view text) {
  if (text == "_") return {};
  if (text.starts_with("0x")) return imm(numberIn<uint32_t>(text.substr(2), 16));
  const size_t kind = text.empty() ? std::string_view::npos : kOperandLetters.find(text[0]);
  if (kind != std::string_view::npos) {
    return {static_cast<Kind>(kind), numberIn<uint32_t>(text.substr(1))};
  }
  if (text.find_first_of(".e") != std::string_view::npos) return immFloat(numberIn<float>(text));
  return imm(numberIn<int32_t>(text));
}

void parseMnemonic(const std::string& text, Instruction& instruction) {
  size_t longest = 0;
  for (const Opcode opcode : all<Opcode>()) {
    const std::string_view mnemonic = infoOf(opcode).mnemonic;
    if (mnemonic.size() > longest && text.starts_with(mnemonic) &&
        (text.size() == mnemonic.size() || text[mnemonic.size()] == '.')) {
      longest = mnemonic.size();
      instruction.opcode = opcode;
    }
  }
  if (longest == 0) badInput("'{}' is not an instruction", text);
  const std::string_view unit = unitKindOf(instruction.opcode);
  std::istringstream suffixes(text.substr(std::min(longest + 1, text.size())));
  for (std::string suffix; std::getline(suffixes, suffix, '.');) {
    if (!unit.empty() && suffix.starts_with(unit)) {
      instruction.unit = numberIn<uint8_t>(std::string_view(suffix).substr(unit.size()));
    } else {
      (instruction.format == Format::kNone ? instruction.format : instruction.to) =
          named<Format>(suffix, "format");
    }
  }
}

Instruction parseInstruction(Tokens& tokens) {
  Instruction instruction;
  instruction.joins_bundle = tokens.accept("|");
  if (tokens.atNumber()) tokens.take();
  if (tokens.peek(1) == "=") {
    instruction.result = parseOperand(tokens.take());
    tokens.take();
  }
  parseMnemonic(tokens.take(), instruction);
  const std::string_view syntax = instruction.info().operands;
  while (!tokens.empty() && !tokens.peek().starts_with('@')) {
    const std::string token = tokens.take();
    const bool is_label = token.size() > 1 && syntax.find(token) != std::string_view::npos;
    if (!is_label) instruction.operands.push_back(parseOperand(token));
  }
  if (!tokens.empty()) instruction.site = numberIn<uint32_t>(tokens.take().substr(1));
  if (!tokens.empty()) instruction.cause = named<Cause>(tokens.take(), "cause");
  return instruction;
}

Buffer parseBuffer(Tokens& tokens) {
  Buffer buffer;
  buffer.name = tokens.take();
  buffer.space = named<Space>(tokens.take(), "memory");
  buffer.role = named<Role>(tokens.take(), "role");
  buffer.type.format = named<Format>(tokens.take(), "format");
  while (tokens.atNumber()) buffer.type.shape.push_back(numberIn<int32_t>(tokens.take()));
  if (tokens.accept("tiling")) {
    const std::string text = tokens.take();
    const size_t cross = text.find('x');
    buffer.tiling = {numberIn<int>(text.substr(0, cross)), numberIn<int>(text.substr(cross + 1))};
  }
  if (tokens.accept("copies")) buffer.copies = numberIn<int>(tokens.take());
  if (tokens.accept("operand")) buffer.input = numberIn<int>(tokens.take());
  if (tokens.accept("result")) buffer.output = numberIn<int>(tokens.take());
  if (tokens.accept("view_of")) buffer.view_of = numberIn<int>(tokens.take());
  if (tokens.accept("barrier")) buffer.barrier = numberIn<int>(tokens.take());
  buffer.in_vmem = tokens.accept("in_vmem");
  tokens.accept("cleared");  // Version 1 excused races on such a buffer. Now the values decide.
  buffer.on_host = tokens.accept("on_host");
  buffer.of_scalar_subcore = tokens.accept("of_scalar_subcore");
  buffer.off_peak = tokens.accept("off_peak");
  buffer.regular = tokens.accept("regular");
  buffer.is_control_input = tokens.accept("steers");
  return buffer;
}

void parseLine(Tokens& tokens, Program& program) {
  if (tokens.accept(kListingMagic)) {
    const int version = numberIn<int>(tokens.take());
    if (version < 1 || version > kListingVersion) {
      badInput("this tpusim reads listings of versions 1 to {}, not {}", kListingVersion, version);
    }
  } else if (tokens.accept("kernel")) {
    program.name = tokens.take();
    if (tokens.accept("device")) program.device = tokens.take();
    if (tokens.accept("vmem_limit")) program.vmem_limit_bytes = numberIn<int64_t>(tokens.take());
    if (tokens.accept("cores")) program.cores = numberIn<int>(tokens.take());
    if (tokens.accept("sparse_cores")) program.subcores.sparse_cores = numberIn<int>(tokens.take());
    if (tokens.accept("vector_subcores"))
      program.subcores.vector_subcores = numberIn<int>(tokens.take());
    if (tokens.accept("tensor_cores")) program.subcores.tensor_cores = numberIn<int>(tokens.take());
    program.checks_bounds = !tokens.accept("no_bounds_checks");
    program.checks_semaphores = !tokens.accept("no_semaphore_checks");
    program.scheduled = tokens.accept("scheduled");
    program.needs_values = tokens.accept("needs_values");
  } else if (tokens.accept("warning")) {
    program.warnings.push_back({tokens.take(), tokens.take(), tokens.take()});
  } else if (tokens.accept("buffer")) {
    takeLabel(tokens, 'b', program.buffers.size());
    program.buffers.push_back(parseBuffer(tokens));
  } else if (tokens.accept("site")) {
    takeLabel(tokens, '@', program.sites.size());
    program.sites.push_back({tokens.take(), numberIn<int>(tokens.take()), tokens.take()});
  } else if (tokens.peek().starts_with('L')) {
    takeLabel(tokens, 'L', program.blocks.size());
    program.blocks.push_back({.in_body = tokens.accept("body")});
  } else if (!program.blocks.empty()) {
    program.blocks.back().instructions.push_back(parseInstruction(tokens));
  }
  if (!tokens.empty()) badInput("unexpected '{}'", tokens.peek());
}

}  // namespace

bool isListing(std::string_view text) {
  for (size_t at = text.find(kListingMagic); at != std::string_view::npos;
       at = text.find(kListingMagic, at + 1)) {
    const size_t before = text.substr(0, at).find_last_not_of(" \t");
    if (before == std::string_view::npos || text[before] == '\n') return true;
  }
  return false;
}

Program parseListing(std::string_view text, std::string_view path) {
  Program program;
  std::istringstream lines{std::string(text)};
  int number = 0;
  bool began = false;
  bool ended = false;
  try {
    for (std::string line; std::getline(lines, line);) {
      ++number;
      const bool begins = isListing(line);
      if (begins && began) badInput("a file can hold one listing, and this starts another");
      began |= begins;
      if (!began || ended) continue;  // It was pasted from a log.
      Tokens tokens(line);
      if (tokens.empty()) continue;
      ended = tokens.accept("end");
      if (!ended) parseLine(tokens, program);
    }
    if (!ended) badInput("the listing is cut short: its last line must be `end`");
  } catch (const Error& error) {
    throw error.within(fmt::format("{}:{}", path, number));
  }
  return program;
}

}  // namespace tpusim::isa
