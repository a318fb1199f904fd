// MXFP4: a *block* of 32 E2M1 elements under one E8M0 scale, whose *code* c means 2^(c - 127).
#pragma once

#include <array>

namespace tpusim::mx {

constexpr int kBlock = 32;
constexpr int kScaleBias = 127;
constexpr int kNanCode = 255;

/// What the E2M1 codes 0 to 7 mean. `kMinus` is the sign bit.
constexpr std::array<double, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
constexpr int kMinus = 8;

}  // namespace tpusim::mx
