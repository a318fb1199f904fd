#include "compiler/legalize/matmul_types.h"

#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/legalize/rewriter.h"

namespace tpusim::compiler {
namespace {

using isa::Format;
using isa::FormatPair;

/// The formats that an operand may be cast to, the best first. All of them except f32 hold its
/// values exactly on the MXU.
SmallVector<Format> stepsFrom(Format format, const isa::Generation& chip) {
  SmallVector<Format> steps{format};
  const int bits = isa::bitsOf(format);
  if (!isa::isFloat(format) && bits < 4) steps.push_back(Format::kS4);
  // Without an instruction that packs bytes, bf16 is cheaper to make. Bytes are then worth it only
  // for the exact sums of an integer MXU.
  const bool has_use_for_bytes =
      chip.vpu.packed_integers.contains(8) || chip.mxu.native.contains({Format::kS8, Format::kS8});
  if (!isa::isFloat(format) && bits < 8 && has_use_for_bytes) steps.push_back(Format::kS8);
  if (bits <= 4) steps.push_back(Format::kE4m3fn);
  if (bits <= 8) steps.push_back(Format::kBf16);
  steps.push_back(Format::kF32);
  return steps;
}

std::optional<FormatPair> nativePairFor(FormatPair pair, Format acc, const isa::Generation& chip) {
  const bool is_mixed = isa::isFloat(pair.first) != isa::isFloat(pair.second);
  const bool integers_become_f32 =
      is_mixed && chip.compat.integers_become == Format::kF32 && chip.compat.known.contains(pair);
  const auto steps = [&](Format format) {
    return integers_become_f32 && !isa::isFloat(format) ? SmallVector<Format>{Format::kF32}
                                                        : stepsFrom(format, chip);
  };
  // The weights are usually the larger operand, so they are the last to widen.
  for (const Format rhs : steps(pair.second)) {
    for (const Format lhs : steps(pair.first)) {
      if (chip.mxu.native.contains({lhs, rhs}) && (isa::isFloat(lhs) || !isa::isFloat(acc)))
        return FormatPair(lhs, rhs);
    }
  }
  return std::nullopt;
}

bool isNative(FormatPair pair, Format acc, const isa::Generation& chip) {
  return chip.mxu.native.contains(pair) && acc == isa::wideFormat(pair.first);
}

Emulation describe(tpu::MatmulOp matmul, FormatPair pair, FormatPair target, Format acc,
                   const isa::Generation& chip) {
  Emulation emulation{
      .evidence = chip.compat.documented.contains(pair) ? Evidence::kMayDoIt : Evidence::kRefuses,
      .what = fmt::format("a matmul of {} by {} into {}", isa::nameOf(pair.first),
                          isa::nameOf(pair.second), isa::nameOf(acc)),
      .is_native_on = [=](const isa::Generation& other) { return isNative(pair, acc, other); }};
  if (chip.compat.known.contains(pair)) emulation.evidence = Evidence::kDoesIt;

  const auto castText = [](const char* side, Format to) {
    return fmt::format("the {} operand with {}", side, astypeText(to));
  };
  const bool casts_lhs = pair.first != target.first;
  const bool casts_rhs = pair.second != target.second;
  emulation.by_hand = fmt::format(
      "cast {}{}{}{}", casts_lhs ? castText("left", target.first) : "",
      casts_lhs && casts_rhs ? " and " : "", casts_rhs ? castText("right", target.second) : "",
      acc != isa::wideFormat(target.first) ? ", and accumulate in float32" : "");
  // A chip that has no instruction to widen fp4 is reported to refuse the cast too.
  if ((pair.first == Format::kE2m1 || pair.second == Format::kE2m1) &&
      !chip.converts(Format::kE2m1, Format::kE4m3fn))
    emulation.by_hand = "outside the kernel, " + emulation.by_hand;
  if (chip.mxu.native.contains(pair)) {
    emulation.phrase = "float acc with int lhs";
  } else if (!casts_rhs && isa::isFloat(pair.second)) {
    emulation.phrase = "Bad lhs type in tpu.matmul";
  } else {
    emulation.code = "E2001";
    emulation.phrase = fmt::format("Unsupported matmul RHS type on target: '{}'",
                                   textOf(matmul.getRhs().getType()));
  }
  return emulation;
}

void warnIfSumsCanRound(tpu::MatmulOp matmul, FormatPair pair, const isa::Summation& summation) {
  if (summation.sum_bits > 0 && summation.sum_bits < 24) {
    return warnAt(
        matmul, "integer-sums-may-round",
        fmt::format("the integers are multiplied as 8-bit floats, whose sums are taken to "
                    "keep {} bits. For exact sums, cast the operands with {}",
                    summation.sum_bits, astypeText(Format::kS8)));
  }
  int64_t depth = 1;
  for (const int64_t axis : matmul.getDimensions().getLhsContracting())
    depth *= matmul.getLhs().getType().getDimSize(axis);
  const double largest = std::ldexp(static_cast<double>(depth),
                                    isa::bitsOf(pair.first) + isa::bitsOf(pair.second) - 2);
  if (largest <= 0x1p24) return;
  warnAt(matmul, "integer-sums-may-round",
         fmt::format("the integer products are summed in f32, which is exact up to 2^24, and {} of "
                     "them can reach {:.0f}. Contract "
                     "less at a time, and add the int32 results",
                     depth, largest));
}

}  // namespace

tpu::MatmulOp withNativeTypes(tpu::MatmulOp matmul, const Policy& policy) {
  const FormatPair pair{formatOf(matmul.getLhs().getType(), matmul),
                        formatOf(matmul.getRhs().getType(), matmul)};
  const Format acc = formatOf(matmul.getType(), matmul);
  if (isa::bitsOf(acc) != 32 ||
      (!isa::isFloat(acc) && (isa::isFloat(pair.first) || isa::isFloat(pair.second)))) {
    refuse(matmul, "",
           isa::bitsOf(acc) != 32 ? "Expected matmul acc to be 32-bit"
                                  : "int acc with float lhs or rhs",
           "Pass preferred_element_type=jnp.float32, or jnp.int32 for two integer operands.");
  }
  if (isNative(pair, acc, policy.chip)) return matmul;
  const std::optional<FormatPair> target = nativePairFor(pair, acc, policy.chip);
  if (!target)
    failAt(matmul, ErrorKind::kInput,
           fmt::format("the device {} has no matmul that these operands can be widened to",
                       policy.chip.name));
  const Emulation emulation = describe(matmul, pair, *target, acc, policy.chip);
  policy.permit(matmul, emulation);

  Rewriter b(matmul, policy.chip, isa::Cause::kCompat,
             fmt::format("matmul of {} by {} as {} by {}", isa::nameOf(pair.first),
                         isa::nameOf(pair.second), isa::nameOf(target->first),
                         isa::nameOf(target->second)));
  const auto convert = [&](Value value, Format to) {
    return formatOf(value.getType(), matmul) == to
               ? value
               : b.convert(value, typeOf(to, b.getContext()), /*is_signed=*/true);
  };
  const bool sums_as_floats = acc != isa::wideFormat(target->first);
  const Value lhs = convert(matmul.getLhs(), target->first);
  const Value rhs = convert(matmul.getRhs(), target->second);
  const Value start = sums_as_floats ? b.constant(withElement(matmul.getType(), b.getF32Type()),
                                                  b.getF32FloatAttr(0))
                                     : Value(matmul.getAcc());
  auto native = cast<tpu::MatmulOp>(b.clone(*matmul));
  native->setOperands({lhs, rhs, start});
  Value result = native.getResult();
  result.setType(start.getType());
  if (sums_as_floats) {
    warnIfSumsCanRound(matmul, pair, policy.chip.mxu.summation[target->first]);
    // Integers of more than 8 bits would not survive the rounding to bf16.
    if (std::max(isa::bitsOf(pair.first), isa::bitsOf(pair.second)) > 8)
      native.setPrecision(tpu::Precision::fp32);
    result = convert(result, acc);
    if (constantCodeOf(matmul.getAcc()) != 0U)
      result = b.make<arith::AddIOp>(result, matmul.getAcc());
  }
  b.replaceWith(result);
  return native;
}

}  // namespace tpusim::compiler
