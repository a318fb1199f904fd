// The `grid` folder compiles a kernel's grid into a loop with explicit copies; expand_grid.cc shows
// the result. This header is a *window*: the buffer through which the kernel sees one block of an
// array, with the copies that fill or drain it.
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

  /// Uses the buffer of `other` in place of its own, if both windows show the same blocks of the
  /// same array.
  void shareBufferWith(const Window& other);

  /// The window's position at a step. `arguments` are the grid's indices and the prefetched
  /// scalars.
  SmallVector<Value> positionAt(ValueRange arguments);
  /// The reference that the kernel gets.
  Value view(Value slot) { return pick(buffer_, slot); }
  /// Starts the copy between a slot and the part of the array at `position`. Returns its bytes.
  Value startCopy(ValueRange position, Value slot) { return start(position, slot, isOutput()); }
  /// Starts a copy from the array into the slot, even for an output.
  Value startFetch(ValueRange position, Value slot) { return start(position, slot, false); }
  /// Waits for a slot's copy. Waiting for zero bytes is free, so callers need not test whether a
  /// copy is in flight.
  void wait(Value slot, Value bytes);

 private:
  Value start(ValueRange position, Value slot, bool is_outward);
  SmallVector<Value> numbers(ArrayRef<int64_t> sizes);
  /// Cuts a buffer to `size` along the first axis of its box, which is the first axis of the buffer
  /// with more than one element.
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
