#pragma once

#include <boost/container/small_vector.hpp>

#include <bit>
#include <cstdint>
#include <optional>

namespace tpusim::compiler {

/// A linear map over F2, from bit strings to bit strings of at most 32 bits. It keeps one *basis*
/// for each input bit, and the image of an input is the XOR of the bases of its set bits.
///
/// With the bases {0b01, 0b11, 0b00}, the inputs 0 to 7 give 0, 1, 3, 2, 0, 1, 3, 2. The zero basis
/// makes input bit 2 *free*: every image occurs twice, which is how a layout replicates.
///
/// An output is two *fields* of 16 bits, one for each coordinate. A field's *size* is the least
/// power of two above all its values.
class LinearMap {
 public:
  using Bases = boost::container::small_vector<uint32_t, 16>;
  static constexpr int kFieldBits = 16;

  LinearMap() = default;
  explicit LinearMap(Bases bases) : bases_(std::move(bases)) {}
  /// Copies `bits` input bits into a field.
  static LinearMap identity(int bits, int field = 0);
  static LinearMap zeros(int bits) { return LinearMap(Bases(bits, 0)); }

  const Bases& bases() const { return bases_; }
  int inputBits() const { return static_cast<int>(bases_.size()); }
  bool operator==(const LinearMap&) const = default;

  uint32_t operator()(uint32_t input) const {
    uint32_t image = 0;
    for (; input != 0; input &= input - 1) image ^= bases_[std::countr_zero(input)];
    return image;
  }

  /// The output bits that are set in at least one basis.
  uint32_t reach() const;
  /// The input bits whose basis is zero.
  uint32_t freeBits() const;
  /// The dimension of the image.
  int rank() const;
  /// Whether it gives every output within the sizes of its fields.
  bool isSurjective() const;
  /// A basis of the inputs whose image is zero.
  Bases nullSpace() const;

  /// The map on `count` of the input bits, from `first` on.
  LinearMap slice(int first, int count) const;
  /// The product: this map as a tile, repeated as `outer` says. The inputs of `outer` come above
  /// ours, and in each field so do its outputs.
  LinearMap operator*(const LinearMap& outer) const;
  /// Divides by `tile`: returns the `outer` for which `tile * outer == *this`, if there is one.
  /// Anything that works on one tile, such as an instruction, can then work on this map one tile at
  /// a time.
  std::optional<LinearMap> dividedBy(const LinearMap& tile) const;
  /// The composition, which applies `first` and then this map.
  LinearMap after(const LinearMap& first) const;

  /// A map `g` from 32 bits with `(*this)(g(y)) == y` for every `y` in the image. It sets no free
  /// bit.
  LinearMap pseudoInverse() const;
  /// The true inverse, if the map is a bijection.
  std::optional<LinearMap> inverse() const;
  /// Solves `after(x) == target` for `x`. For two layouts, `x` says where in this layout each
  /// position of `target` finds its element.
  std::optional<LinearMap> solve(const LinearMap& target) const;

 private:
  Bases bases_;
};

}  // namespace tpusim::compiler
