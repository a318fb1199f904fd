// Reads the numbers and sections of MLIR bytecode, and throws where it would leave its bounds.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/MathExtras.h>

#include <bit>

#include "isa/error.h"

namespace tpusim::compiler::bytecode {

class Cursor {
 public:
  /// A number whose lowest bit was a flag.
  struct Flagged {
    uint64_t value;
    bool flag;
  };
  struct Section;

  /// Over a whole file. Both arguments must outlive it.
  Cursor(llvm::StringRef file, llvm::StringRef name)
      : name_(name), start_(file.data()), rest_(file) {}

  bool empty() const { return rest_.empty(); }
  llvm::StringRef rest() const { return rest_; }
  /// Such as "k.bc: byte 120".
  std::string place() const { return fmt::format("{}: byte {}", name_.str(), offset()); }

  [[noreturn]] void damaged(std::string_view cause) const {
    badInput("{} is not valid MLIR, or is cut short: at byte {}, {}", name_.str(), offset(), cause);
  }

  /// Moves past the next `size` bytes, and returns a cursor over those.
  Cursor take(uint64_t size) {
    if (size > rest_.size()) damaged("more should follow");
    Cursor part = *this;
    part.rest_ = rest_.take_front(size);
    rest_ = rest_.drop_front(size);
    return part;
  }

  uint8_t byte() { return take(1).rest_.front(); }

  /// The low zero bits of the first byte count the bytes that follow: 0x07 is 3, and 0x02 0x02 is
  /// 128. A first byte of zero is followed by all 64 bits.
  uint64_t number() {
    const uint8_t first = byte();
    const int more = std::countr_zero(first);
    uint64_t high = 0;
    for (int i = 0; i < more; ++i) high |= uint64_t{byte()} << (8 * i);
    return first == 0 ? high : (high << (7 - more)) | (first >> (more + 1));
  }

  Flagged flagged() {
    const uint64_t both = number();
    return {both >> 1, (both & 1) != 0};
  }

  /// `count`, if that many items of a byte or more can follow.
  uint64_t backed(uint64_t count) const {
    if (count > rest_.size())
      damaged(fmt::format("{} items cannot lie in the {} bytes left", count, rest_.size()));
    return count;
  }
  uint64_t count() { return backed(number()); }

  /// `index`, if a table of `size` of `what` has it.
  uint64_t within(uint64_t index, uint64_t size, const char* what) const {
    if (index >= size)
      damaged(fmt::format("there is no {} {}, as there are {}", what, index, size));
    return index;
  }
  uint64_t index(uint64_t size, const char* what) { return within(number(), size, what); }

  Section section();

 private:
  size_t offset() const { return rest_.data() - start_; }

  llvm::StringRef name_;
  const char* start_;
  llvm::StringRef rest_;
};

struct Cursor::Section {
  uint8_t id;
  Cursor contents;
};

inline Cursor::Section Cursor::section() {
  constexpr uint8_t kIsAligned = 0x80;
  const uint8_t head = byte();
  const uint64_t size = number();
  if (head & kIsAligned) {
    // MLIR aligns addresses, not offsets. They agree as far as its buffer is aligned.
    constexpr uint64_t kBufferAlignment = 16;
    const uint64_t alignment = number();
    if (!std::has_single_bit(alignment) || alignment > kBufferAlignment)
      damaged(fmt::format("a section is aligned to {}", alignment));
    take(llvm::alignTo(offset(), alignment) - offset());
  }
  return {static_cast<uint8_t>(head & ~kIsAligned), take(size)};
}

}  // namespace tpusim::compiler::bytecode
