// The inner loops of the simulator, which use the widest SIMD instructions that the host has. Each
// gives the same bits on every host. Its comment names the scalar function that defines its result,
// and tests/unit/simd_test.cc compares the two.
//
// Unless a comment says otherwise, `count` is a multiple of 16, and `out` may be an input.
#pragma once

#include <cstddef>
#include <cstdint>

#include "isa/alu.h"
#include "isa/instruction.h"

namespace tpusim::sim::simd {

/// `isa::evaluate` on each pair of words, except that a true comparison gives all ones. The EUP's
/// functions are polynomials, which are within 4 ULP of the scalar definitions. Vectors have no
/// kDiv or kRem.
void evaluate(isa::Alu alu, isa::Format format, const uint32_t* a, const uint32_t* b, uint32_t* out,
              size_t count);

/// Copies words. For one vreg this is faster than `memcpy`, which switches to slower string
/// instructions at that size.
void copy(const uint32_t* in, uint32_t* out, size_t count);

/// Sets every word to `word`.
void fill(uint32_t word, uint32_t* out, size_t count);

/// The bits of `yes` where `mask` is set, and those of `no` elsewhere.
void select(const uint32_t* mask, const uint32_t* yes, const uint32_t* no, uint32_t* out,
            size_t count);

/// `isa::convert` on each word.
void convert(isa::Format from, isa::Format to, const uint32_t* in, uint32_t* out, size_t count);

/// `isa::widen` on field `slot` of each word.
void widen(isa::Format format, int slot, const uint32_t* words, uint32_t* out, size_t count);

// These four move elements between packed words, one code to a word, and host arrays. `count` may
// be any number.
void extractField(int bits, int slot, const uint32_t* words, uint32_t* codes, size_t count);
void insertField(int bits, int slot, const uint32_t* codes, uint32_t* words, size_t count);
void loadCodes(int bytes, const std::byte* host, uint32_t* codes, size_t count);
void storeCodes(int bytes, const uint32_t* codes, std::byte* host, size_t count);

/// Packs `32 / bits` rows of a host array, which lie `pitch` bytes apart, into the fields of
/// `count` words. The first row goes in the low bits. Any count will do.
void packRows(int bits, const std::byte* host, size_t pitch, uint32_t* words, size_t count);
void unpackRows(int bits, const uint32_t* words, std::byte* host, size_t pitch, size_t count);

/// `isa::narrow` from f32 to bf16, of `low` into the low half of each word and of `high` above it.
void packBf16(const uint32_t* low, const uint32_t* high, uint32_t* out, size_t count);
/// The same for integers, of which the low 16 bits are kept.
void packHalves(const uint32_t* low, const uint32_t* high, uint32_t* out, size_t count);

/// Weights are stored in panels of this many columns, each row-major, so that a product reads them
/// in order.
constexpr int kPanelColumns = 16;

/// The layout of a matrix in panels. A row of a panel starts at `row * row_step + panel *
/// panel_step`.
struct Panels {
  float* values;
  size_t row_step;
  size_t panel_step = kPanelColumns;
};

/// Converts the strips of a vreg to rows of floats, as the MXU reads them: f32 is rounded to bf16,
/// subnormals become zero, and integers become floats. The product of two such values is exact in
/// f32.
void mxuOperand(isa::Format format, const uint32_t* vreg, int sublanes, Panels out);

constexpr int kTransposedTogether = 4;
/// Turns `kTransposedTogether` adjacent lines into as many columns. Element i of each line goes to
/// the row at `out + i * row_step`.
void transposeLines(const float* lines, float* out, size_t row_step);

/// A product with 128 columns of weights.
struct Product {
  const float* left;    ///< `rows` by `side`.
  const float* panels;  ///< Eight panels, each `side` rows tall.
  int rows;             ///< A multiple of 8.
  int depth;            ///< How many rows of the weights take part.
  int side;             ///< 128 or 256.
  /// Whether the results are s32. A sum of 256 products of bytes is exact in f32.
  bool to_integer;
  uint32_t* const* out;  ///< A line of 128 words for each row.
  /// A multiple of `kColumnsTogether`. Further columns have no weights, and their results are zero.
  /// The sums that follow a chip's rule take all the columns.
  int columns = isa::TensorCore::kLanes;
  static constexpr int kColumnsTogether = 32;

  float leftAt(int row, int k) const { return left[row * side + k]; }
  float weightAt(int k, int column) const {
    return panels[(column / kPanelColumns * side + k) * kPanelColumns + column % kPanelColumns];
  }
};

/// Each result is a sum in f32, in rising order of depth.
void multiply(const Product& product);
/// The scalar definition of `multiply`. Hosts without a fused multiply-add also run it.
void multiplyScalar(const Product& product);

}  // namespace tpusim::sim::simd
