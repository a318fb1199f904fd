#include "compiler/lower/emitter.h"

#include <boost/container_hash/hash.hpp>

#include <algorithm>
#include <optional>
#include <set>

#include "compiler/lower/sequences/long_multiply.h"
#include "isa/error.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

using isa::TimingClass;

/// The elementwise opcodes by register file and meaning; kCount where there is none.
constexpr auto kAluOpcodes = [] {
  EnumArray<Kind, EnumArray<Alu, Opcode>> table{};
  for (auto& file : table) file.fill(Opcode::kCount);
  for (const Opcode opcode : all<Opcode>()) {
    const isa::OpcodeInfo& info = isa::infoOf(opcode);
    if (info.alu == Alu::kNone || info.timing == TimingClass::kReduce || isa::isScan(opcode))
      continue;
    const bool on_vregs = info.result != Kind::kScalar && info.timing != TimingClass::kMask;
    table[on_vregs ? Kind::kVector : info.result][info.alu] = opcode;
  }
  return table;
}();

std::optional<Operand> foldAlu(const isa::OpcodeInfo& info, Format format, Operand a, Operand b) {
  const Alu alu = info.alu;
  if (a.isImmediate() && b.isImmediate()) {
    const uint32_t value = isa::evaluate(alu, format, a.value, b.value);
    const bool is_truth =
        isa::isComparison(alu) && info.result == Kind::kMask && format != Format::kBf16;
    return is_truth && value ? isa::kAllOnes : imm(value);
  }
  if (isa::isFloat(format)) return std::nullopt;
  const bool commutes = alu == Alu::kAdd || alu == Alu::kMul || alu == Alu::kAnd ||
                        alu == Alu::kOr || alu == Alu::kXor;
  if (commutes && a.isImmediate()) std::swap(a, b);
  const bool shifts =
      alu == Alu::kShiftLeft || alu == Alu::kShiftRight || alu == Alu::kShiftRightSigned;
  if (b == imm(0) && (alu == Alu::kMul || alu == Alu::kAnd)) return b;
  if (b == imm(0) && (commutes || shifts || alu == Alu::kSub)) return a;
  if ((b == imm(1) && alu == Alu::kMul) || (b == isa::kAllOnes && alu == Alu::kAnd)) return a;
  return std::nullopt;
}

std::optional<Operand> fold(Opcode opcode, const isa::Operands& in, Format format, Format to) {
  const isa::OpcodeInfo& info = isa::infoOf(opcode);
  const bool constant = !in.empty() && in[0].isImmediate();
  switch (opcode) {
    case Opcode::kSSelect:
    case Opcode::kVSelect:
      if (in[1] == in[2] || in[0] == imm(0)) return in[2];
      if (opcode == Opcode::kSSelect ? constant : in[0] == isa::kAllOnes) return in[1];
      return std::nullopt;
    case Opcode::kSCvt:
    case Opcode::kVCvt:
      return constant ? std::optional(imm(isa::convert(format, to, in[0].value))) : std::nullopt;
    case Opcode::kVCombineLow:
    case Opcode::kVCombineHigh:
      return constant && in[0] == in[1] ? std::optional(in[0]) : std::nullopt;
    case Opcode::kVSplat:
    case Opcode::kVToScalar:
    case Opcode::kVRotSublane:
    case Opcode::kVPermSublane:
    case Opcode::kVGatherSublane:
    case Opcode::kVGatherLane:
    case Opcode::kVRotLane:
    case Opcode::kVBcastLane: return constant ? std::optional(in[0]) : std::nullopt;
    default: break;
  }
  // The EUP's instructions are not folded, because the simulator's polynomials may differ from the
  // scalar definitions in the last bits.
  if (info.alu == Alu::kNone || isa::infoOf(info.timing).fills != isa::Queue::kNone)
    return std::nullopt;
  return foldAlu(info, format, in.front(), in.back());
}

}  // namespace

size_t Emitter::KeyHash::operator()(const Key& key) const {
  size_t hash = static_cast<size_t>(key.opcode);
  for (const Operand operand : key.operands) boost::hash_combine(hash, operand.key());
  return hash;
}

Emitter::Emitter(isa::Program& program, const isa::Generation& chip)
    : program_(program), chip_(chip) {
  openBlock();
}

uint32_t Emitter::siteNumber(const isa::Site& site) {
  const auto [entry, is_new] = sites_.try_emplace(site, program_.sites.size());
  if (is_new) program_.sites.push_back(site);
  return entry->second;
}

void Emitter::setOrigin(const isa::Site& site, isa::Cause cause) {
  site_ = siteNumber(site);
  cause_ = cause;
}

void Emitter::forkSite() {
  const isa::Site site = program_.sites[site_];
  site_ = program_.sites.size();
  program_.sites.push_back(site);
}

isa::Instruction& Emitter::append(Opcode opcode, const isa::Operands& operands) {
  if (next_register_ > limits::kInstructions) {
    throw Error({.kind = ErrorKind::kUnsupported,
                 .message = fmt::format(
                     "the kernel unrolls to more than {} instructions, which is tpusim's limit.",
                     limits::kInstructions),
                 .remedy = "Use smaller blocks, or a loop that is not unrolled.",
                 .location = program_.sites[site_].location()});
  }
  const Kind file = isa::infoOf(opcode).result;
  return program_.blocks.back().instructions.emplace_back(
      isa::Instruction{.opcode = opcode,
                       .cause = cause_,
                       .site = site_,
                       .result = file == Kind::kNone ? Operand() : newRegister(file),
                       .operands = operands});
}

Operand Emitter::compute(Opcode opcode, const isa::Operands& operands, Format format, Format to) {
  if (const std::optional<Operand> folded = fold(opcode, operands, format, to)) return *folded;
  Key key{opcode, format, to};
  std::ranges::copy(operands, key.operands.begin());
  Operand& known = computed_[key];
  if (!known) {
    isa::Instruction& instruction = append(opcode, operands);
    instruction.format = format;
    instruction.to = to;
    known = instruction.result;
    positions_.resize(next_register_, UINT32_MAX);
    positions_[known.value] = mark() - 1;
  }
  return known;
}

std::optional<isa::Instruction> Emitter::writerOf(Operand reg) const {
  if (!reg.isRegister() || reg.value >= positions_.size() || positions_[reg.value] >= mark())
    return std::nullopt;
  const isa::Instruction& writer = program_.blocks.back().instructions[positions_[reg.value]];
  return writer.result == reg ? std::optional(writer) : std::nullopt;
}

Operand Emitter::emit(Opcode opcode, const isa::Operands& operands, Format format, int unit) {
  isa::Instruction& instruction = append(opcode, operands);
  instruction.format = format;
  instruction.unit = unit;
  const Operand result = instruction.result;
  if (isa::endsBlock(opcode)) openBlock();
  return result;
}

void Emitter::check(Opcode opcode, Operand value, Operand bound, const std::string& what) {
  if (value.isImmediate() && bound.isImmediate()) {
    const int32_t number = value.asSigned();
    if (opcode == Opcode::kCheckMultiple ? number % bound.asSigned() == 0
                                         : number >= 0 && number <= bound.asSigned())
      return;
  }
  if (!computed_.try_emplace(Key{opcode, Format::kNone, Format::kNone, {value, bound}}).second)
    return;
  isa::Site site = program_.sites[site_];
  site.what = what;
  append(opcode, {value, bound}).site = siteNumber(site);
}

Operand Emitter::apply(Kind file, Alu alu, Format format, Operand a, Operand b) {
  if (alu == Alu::kMul && !isa::isFloat(format) && b.isImmediate() &&
      std::has_single_bit(b.value)) {
    return apply(file, Alu::kShiftLeft, format, a, imm(std::countr_zero(b.value)));
  }
  if (alu == Alu::kMul && file == Kind::kVector && !isa::isFloat(format) &&
      !chip_.vpu.integer_multiply) {
    return multiplyByDigits(*this, a, b);
  }
  const Opcode opcode = kAluOpcodes[file][alu];
  if (isa::infoOf(opcode).formats == isa::Formats::kNone) format = Format::kNone;
  return b ? compute(opcode, {a, b}, format) : compute(opcode, {a}, format);
}

Operand Emitter::maskOf(int bits, std::span<const Rectangle> rectangles) {
  const int strips = chip_.sublanes * 32 / bits;
  Operand all = imm(0);
  for (size_t i = 0; i < rectangles.size();) {
    Rectangle joined = rectangles[i];
    while (++i < rectangles.size() && rectangles[i].first_strip == joined.end_strip &&
           rectangles[i].first_lane == joined.first_lane &&
           rectangles[i].end_lane == joined.end_lane) {
      joined.end_strip = rectangles[i].end_strip;
    }
    if (joined.end_strip - joined.first_strip == strips &&
        joined.end_lane - joined.first_lane == isa::TensorCore::kLanes)
      return isa::kAllOnes;
    const isa::Operands bounds{imm(joined.first_strip), imm(joined.end_strip),
                               imm(joined.first_lane), imm(joined.end_lane)};
    all = mask(Alu::kOr, all, compute(Opcode::kMCreate, bounds, isa::integerFormat(bits, false)));
  }
  return all;
}

void Emitter::assign(std::span<const Operand> targets, std::span<const Operand> sources) {
  std::set<uint64_t> written;
  for (const Operand target : targets) written.insert(target.key());
  std::vector<Operand> safe(sources.begin(), sources.end());
  for (size_t i = 0; i < targets.size(); ++i) {
    if (safe[i] != targets[i] && written.contains(safe[i].key())) {
      safe[i] = append(kAluOpcodes[targets[i].kind][Alu::kMove], {safe[i]}).result;
    }
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (safe[i] != targets[i])
      append(kAluOpcodes[targets[i].kind][Alu::kMove], {safe[i]}).result = targets[i];
  }
}

void Emitter::openBlock() {
  program_.blocks.push_back({.in_body = in_body_});
  computed_ = {};
  next_scratch_line = 0;
}

Operand Emitter::startBlock() {
  if (!program_.blocks.back().instructions.empty()) openBlock();
  return {Kind::kBlock, static_cast<uint32_t>(program_.blocks.size() - 1)};
}

void Emitter::setInBody(bool in_body) {
  startBlock();
  program_.blocks.back().in_body = in_body_ = in_body;
}

Operand Emitter::ownBuffer(isa::Buffer buffer) {
  buffer.role = isa::Role::kInternal;
  std::vector<isa::Buffer>& buffers = program_.buffers;
  auto known = std::ranges::find_if(buffers, [&](const isa::Buffer& other) {
    return other.role == buffer.role && other.name == buffer.name;
  });
  if (known == buffers.end()) known = buffers.insert(known, buffer);
  known->type.shape[0] = std::max(known->type.shape[0], buffer.type.shape[0]);
  return {Kind::kBuffer, static_cast<uint32_t>(known - buffers.begin())};
}

double Emitter::costSince(size_t mark) const {
  double cost = 0;
  for (const isa::Instruction& instruction :
       std::span(program_.blocks.back().instructions).subspan(mark))
    cost += costOf(isa::infoOf(instruction.info().timing).slot);
  return cost;
}

size_t Emitter::branchForward(Opcode opcode, Operand condition) {
  emit(opcode, {Operand{Kind::kBlock, 0}, condition});
  return program_.blocks.size() - 2;
}

void Emitter::land(size_t branch) {
  const Operand target = startBlock();
  program_.blocks[branch].instructions.back().operands[0] = target;
}

}  // namespace tpusim::compiler
