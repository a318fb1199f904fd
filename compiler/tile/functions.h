// The elementwise functions, under their StableHLO names. A comparison is named for its direction,
// such as "LT".
//
// Inside a kernel every value is wide: f32, i32 or a mask. So a fused chain of bf16 operations is
// rounded only where it is stored or converted, which is the excess precision that XLA allows too.
#pragma once

#include <span>

#include "compiler/tile/mosaic_text.h"

namespace tpusim::tile {

/// "f32", "i32" or "i1".
std::string wideNameOf(Element element);
/// From how an element is stored to how it is computed with, and back.
Value widen(MosaicText& text, const Value& stored, Element element);
Value narrow(MosaicText& text, const Value& wide, Element element);

/// The function of `node`, a map or a reduce, whose last operand has elements `from`. Throws if it
/// has no kernel.
Value applyFunction(MosaicText& text, const Node& node, const std::vector<Value>& operands,
                    Element from);

/// The wide word that a reduction starts from, or nothing if there is no such reduction.
std::optional<uint32_t> identityOf(const std::string& function, Element element);
/// Its kind in `vector.multi_reduction`. Booleans are reduced as integers.
std::string reductionKindOf(const std::string& function, Element element);

/// The result for constant integers, if it is one of those that index arithmetic needs.
std::optional<uint32_t> foldIntegers(const std::string& function, std::span<const int64_t> operands,
                                     Element result);

}  // namespace tpusim::tile
