// The `isa` folder says what a TPU is, and depends on no other folder. The compiler and the
// simulator communicate only through its types:
//
//     format.h, alu.h       number formats, and arithmetic on one word
//     generation.h          the figures of one generation, read from generations/*.toml
//     instructions.def      the table of instructions, for instruction.h and timing.h
//     buffer.h, program.h   a compiled kernel, which listing.h prints and parses
//     topology.h            how chips are linked
//     error.h, files.h      what every folder needs, along with limits.h
//
// This header is the program that each core runs in one launch: the compiler's output and the
// simulator's input.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "isa/buffer.h"
#include "isa/error.h"
#include "isa/instruction.h"

namespace tpusim::isa {

struct DebugInfo;
struct Generation;

/// The source of some instructions: a line of Python, and the operation on it.
struct Site {
  std::string file;
  int line = 0;
  /// The MLIR operation. For a compat rewrite, what it does; for a check, the value that it checks.
  std::string what;

  /// "file:line", or a phrase if there is none.
  std::string location() const;
  auto operator<=>(const Site&) const = default;
};

/// Instructions that run to the end once started. Only the last may branch, wait or start a DMA.
/// Unless it branches, the next block follows. Result queues are empty between blocks.
struct Block {
  std::vector<Instruction> instructions;
  /// Part of the kernel function, not of the pipeline around it.
  bool in_body = false;
};

/// The cores that run a program on SparseCores. If a TensorCore takes part, it is core 0. The
/// subcores follow, SparseCore by SparseCore: its vector subcores, and then its scalar subcore if
/// that takes part.
struct Subcores {
  /// Zero for a program that runs only on TensorCores.
  int sparse_cores = 0;
  /// Of each SparseCore.
  int vector_subcores = 0;
  /// The TensorCores beside the SparseCores: none or one.
  int tensor_cores = 0;
};

/// Before scheduling, registers are virtual: any number, numbered across all three files. Each is
/// written once, except those that carry a value around a loop or out of a branch.
///
/// After scheduling, registers are the chip's and instructions are grouped in bundles. Those of a
/// bundle issue in the same cycle, and take effect in the order listed.
struct Program {
  std::string name;
  std::string device;
  bool scheduled = false;
  /// Whether vector data affects control flow or addresses, so that the launch cannot be timed
  /// without computing its values.
  bool needs_values = false;
  /// The cause whose instructions take no time. Set only in the reruns that measure the cost of a
  /// cause.
  std::optional<Cause> free_cause;
  int64_t vmem_limit_bytes = 0;
  /// How many cores of each chip run it. See `holderOf` for the buffers that they share.
  int cores = 1;
  Subcores subcores;
  /// The chip's own checks at run time, which a kernel's compiler parameters can turn off.
  bool checks_bounds = true;
  bool checks_semaphores = true;

  /// The compiler's warnings, which every report of this program repeats.
  std::vector<Warning> warnings;
  std::vector<Buffer> buffers;
  std::vector<Site> sites;
  std::vector<Block> blocks;
  /// Null unless the compiler was asked for it. A listing has none.
  std::shared_ptr<const DebugInfo> debug_info;

  /// The HBM buffers of the launch's operands, and of its results, in order.
  std::vector<const Buffer*> inputs() const;
  std::vector<const Buffer*> outputs() const;
  bool isForSparseCores() const { return subcores.sparse_cores > 0; }
  bool isSubcore(int core) const { return isForSparseCores() && core >= subcores.tensor_cores; }
  bool isVectorSubcore(int core) const;
  /// The core of the same chip that stores the buffer which `core` means by `buffer`. Most buffers
  /// have an instance in every core. HBM has one for the chip, as has the VMEM of a TensorCore
  /// among subcores. Shared VMEM and a scalar subcore's SMEM have one for each SparseCore.
  int holderOf(const Buffer& buffer, int core) const;
  /// How many cores of a chip store an instance of the buffer.
  int instancesOf(const Buffer& buffer) const;
  /// Such as "core 1", or "SparseCore 1, subcore 3".
  std::string nameOfCore(int core) const;
  bool contains(Opcode opcode) const;
  /// Whether it can reach another core, of its own chip or any other.
  bool communicates() const;
  /// The location of a site, as "file:line". The grid's pipeline has no line of its own, and takes
  /// the kernel's first.
  std::string locationOf(uint32_t site) const;
};

/// One end of a DMA: a start and a size for each axis of a buffer.
struct BoxOperands {
  uint32_t buffer;
  std::span<const Operand> bounds;  ///< Start, size, start, size, ...
};

/// The box of an instruction that has no other operands.
inline BoxOperands boxOperandsOf(const Instruction& instruction) {
  const Operands& in = instruction.operands;
  return {in[0].value, std::span(in.data(), in.size()).subspan(1)};
}

/// The operands of a vector subcore's load or store.
struct LaneOperands {
  BoxOperands box;
  /// Absent for a load.
  Operand value;
  Operand mask;
  Operand positions;
  int lanes;
};
LaneOperands laneOperandsOf(const Instruction& access);

/// The operands that a gather or a scatter (`stream`) has in addition to those of an ordinary copy.
struct StreamOperands {
  BoxOperands rows;
  uint32_t source_axis;
  uint32_t target_axis;
  bool scatters;
  /// The index that marks a row to be skipped. Absent if no row is.
  Operand skipped;
};

struct DmaOperands {
  BoxOperands source;
  BoxOperands target;
  Operand semaphore;
  Operand semaphore_index;
  /// These four are absent unless the copy is remote.
  Operand sent_semaphore;
  Operand sent_index;
  Operand device;
  Operand core;
  std::optional<StreamOperands> stream;
};
DmaOperands dmaOperandsOf(const Program& program, const Instruction& dma);

/// Throws unless `chip` can run the program. The compiler's output always passes; this guards
/// against listings that were edited, or written for another chip.
void verify(const Program& program, const Generation& chip);

}  // namespace tpusim::isa
