// tpusim for C++ programs. Link the CMake target `tpusim::tpusim`.
//
//     const tpusim::api::Module module(text, {.device = "v6e"});
//     const tpusim::api::Result result = module.run(inputs);
//     std::cout << result.cycles << " cycles\n";
//
// This header is public, and stays compatible from release to release. It needs C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tpusim::api {

/// Each option means the same as the flag of `run-kernel` with that name. An empty string selects
/// the default.
struct Options {
  std::string device;
  std::string compat;
  std::string layouts;
  std::string mxu_numerics;
  std::string topology;
  std::string races;
  std::string uninitialized_memory;
};

struct Array {
  /// As NumPy and ml_dtypes name it, such as "bfloat16".
  std::string dtype;
  std::vector<int64_t> shape;
  /// Row-major. An element of fewer than 8 bits takes the low bits of a byte.
  std::vector<std::byte> bytes;
};

struct Result {
  /// Empty after `estimate`.
  std::vector<Array> outputs;
  /// The total of all launches, which run one after another.
  int64_t cycles = 0;
  double time_us = 0;
  /// The reports, as `run-kernel --json` writes them.
  std::string json;
};

/// The exception that every function here throws, apart from `std::bad_alloc`.
class Error : public std::runtime_error {
 public:
  enum class Kind : uint8_t {
    kInput,        ///< The module, an option or an array is wrong.
    kUnsupported,  ///< A gap or a limit of tpusim. It says nothing about a real TPU.
    kRefusal,      ///< The real compiler would refuse the kernel.
    kFault,        ///< The kernel went wrong while it ran.
  };

  /// The parts of `what()` that a program may want by themselves. Each is empty if there is none.
  struct Details {
    std::string location;   ///< Such as "kernel.py:12".
    std::string operation;  ///< The MLIR operation or, for a fault, the instruction.
    std::string remedy;
  };

  Error(Kind kind, const std::string& message, std::string code, Details details = {})
      : std::runtime_error(message),
        kind_(kind),
        code_(std::move(code)),
        details_(std::move(details)) {}

  Kind kind() const { return kind_; }
  /// XLA's error code, such as "E1001", or empty.
  const std::string& code() const { return code_; }
  const Details& details() const { return details_; }

 private:
  Kind kind_;
  std::string code_;
  Details details_;
};

/// Compiled kernels. Copies share them, and any thread may use one.
class Module {
 public:
  /// `contents` may be anything that `run-kernel` reads from a file, except an MPMD program.
  explicit Module(std::string_view contents, const Options& options = {});

  /// The types and shapes of the inputs that `run` takes. The arrays have no bytes.
  std::vector<Array> inputs() const;

  Result run(const std::vector<Array>& inputs) const;
  /// Counts the same cycles as `run`, without computing values. An input needs its bytes only if it
  /// affects a branch or an address. If no input does, the list may be empty.
  Result estimate(const std::vector<Array>& inputs = {}) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace tpusim::api
