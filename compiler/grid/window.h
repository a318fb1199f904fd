// The buffer through which the kernel sees one array, and the copies that fill or drain it.
#pragma once

#include "compiler/common/scalar_builder.h"
#include "compiler/import/mosaic_kernel.h"
#include "isa/buffer.h"

namespace tpusim::compiler {

/// A window has one or two slots, each with a semaphore. Every method builds IR.
class Window {
 public:
  /// Allocates the buffer. `array` is the whole array in HBM.
  Window(ScalarBuilder& builder, const WindowSpec& spec, Value array, const std::string& name,
         isa::Role role);

  const WindowSpec& spec() const { return spec_; }
  bool isOutput() const { return role_ == isa::Role::kOutput; }

  /// Gives up its buffer for that of `other`, if both show the same array alike.
  void shareBufferWith(const Window& other);

  /// The window's position at a step. `arguments` are the grid's indices and the prefetched
  /// scalars.
  SmallVector<Value> positionAt(ValueRange arguments);
  /// The reference that the kernel gets.
  Value view(Value slot) { return pick(buffer_, slot); }
  /// Starts the copy between a slot and the part of the array at `position`. Returns its bytes.
  Value startCopy(ValueRange position, Value slot) { return start(position, slot, isOutput()); }
  /// The same into the slot, even for an output.
  Value startFetch(ValueRange position, Value slot) { return start(position, slot, false); }
  /// Waiting for no bytes is free, so nothing needs to test whether a copy is under way.
  void wait(Value slot, Value bytes);

 private:
  Value start(ValueRange position, Value slot, bool is_outward);
  SmallVector<Value> numbers(ArrayRef<int64_t> sizes);
  /// The first axis of a box is the first of its buffer that has more than one element.
  Value withFirstAxisCut(Value ref, Value size);
  Value pick(Value slots, Value slot);
  Value slice(Value ref, ValueRange starts, ValueRange sizes);

  ScalarBuilder& b_;
  WindowSpec spec_;
  Value array_;
  isa::Role role_;
  Value buffer_;
  Value semaphores_;
};

}  // namespace tpusim::compiler
