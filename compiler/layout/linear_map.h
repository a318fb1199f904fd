#pragma once

#include <boost/container/small_vector.hpp>

#include <bit>
#include <cstdint>

namespace tpusim::compiler {

/// A linear map over F2, from bit strings to bit strings of at most 32 bits. It keeps one *basis*
/// for each input bit, and the image of an input is the XOR of the bases of its set bits.
///
/// With the bases {0b01, 0b11, 0b00}, the inputs 0 to 7 give 0, 1, 3, 2, 0, 1, 3, 2. The zero basis
/// makes input bit 2 *free*: every image occurs twice.
class LinearMap {
 public:
  using Bases = boost::container::small_vector<uint32_t, 16>;

  LinearMap() = default;
  explicit LinearMap(Bases bases) : bases_(std::move(bases)) {}

  const Bases& bases() const { return bases_; }
  bool operator==(const LinearMap&) const = default;

  uint32_t operator()(uint32_t input) const {
    uint32_t image = 0;
    for (; input != 0; input &= input - 1) image ^= bases_[std::countr_zero(input)];
    return image;
  }

  /// The output bits that some basis has.
  uint32_t reach() const;
  /// The input bits whose basis is zero.
  uint32_t freeBits() const;
  /// The dimension of the image.
  int rank() const;
  /// A map `g` from 32 bits with `(*this)(g(y)) == y` for every `y` in the image. It sets no free
  /// bit.
  LinearMap pseudoInverse() const;

 private:
  Bases bases_;
};

}  // namespace tpusim::compiler
