// Finds accesses that no wait orders against a copy.
//
// It goes by order alone, never by which happened to finish first. Copies that share a semaphore
// may land in any order, so each of them is under way until waits have taken the bytes of them all.
#pragma once

#include <vector>

#include "sim/memory/box.h"

namespace tpusim::sim {

class RaceChecker {
 public:
  RaceChecker(const isa::Program& program, std::vector<Storage>& memory);

  /// Whether `access` has to see this buffer's loads and stores. The pipeline orders its own
  /// copies, so only those that the kernel copies itself need it, and arrays that are aliased.
  bool watches(uint32_t buffer) const { return watched_[buffer]; }

  // Each throws if it races.
  void started(const Box& source, const Box& target, const int64_t* semaphore, int64_t bytes,
               uint32_t site);
  void access(const isa::Instruction& instruction, int64_t base) const;

  void waited(const int64_t* semaphore, int64_t amount);

 private:
  struct Copy {
    Box source;
    Box target;
    uint32_t site;
  };
  struct Flag {
    const int64_t* semaphore;
    int64_t bytes_left = 0;
    std::vector<Copy> copies;
  };
  /// How many copies under way read, and write, a line or an element.
  struct Users {
    int32_t readers = 0;
    int32_t writers = 0;
  };

  size_t numberOf(const Box& box) const { return box.storage - memory_.data(); }
  void count(const Copy& copy, int change);
  [[noreturn]] void report(const std::string& action, const Copy& copy, bool it_writes) const;

  const isa::Program& program_;
  std::vector<Storage>& memory_;
  std::vector<bool> watched_;
  std::vector<std::vector<Users>> users_;
  std::vector<Flag> flags_;
};

}  // namespace tpusim::sim
