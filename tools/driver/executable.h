// A compiled module: launches that run one after another over arrays in HBM, on each device of
// a mesh.
#pragma once

#include "compiler/compile.h"
#include "tools/driver/kernel.h"
#include "tools/driver/shards.h"

namespace tpusim::driver {

/// A row-major array of codes.
struct Array {
  isa::ArrayType type;
  std::vector<std::byte> bytes;

  uint32_t codeAt(int64_t position) const;
  void setCode(int64_t position, uint32_t code);
};

enum class Mode : uint8_t {
  kTimingOnly,
  kValues,
  kValuesAndOrigins,  ///< Also finds the store that gave each element.
};

struct Output {
  Array array;
  /// In `kValuesAndOrigins`: for each element, an index into `sites`, or `sim::kNoOrigin`.
  std::vector<uint32_t> origins;
  std::vector<isa::Site> sites;
};

struct Run {
  std::vector<Launch> launches;
  /// Empty in `kTimingOnly`.
  std::vector<Output> outputs;

  int64_t cycles() const;
};

class Executable {
 public:
  /// Device i of the module's mesh is chip i of `topology`, which is as for `topologyFor`.
  explicit Executable(compiler::CompiledModule module, const std::string& topology = "");

  const std::vector<std::shared_ptr<const Kernel>>& kernels() const { return kernels_; }
  /// These, and the arrays of `run`, are the whole arrays.
  const std::vector<isa::ArrayType>& inputTypes() const { return input_types_; }
  std::vector<isa::ArrayType> outputTypes() const;
  const std::vector<Warning>& warnings() const { return module_.warnings; }

  /// Whether a timing-only run needs the values of this input.
  bool steers(size_t input) const { return steering_[input]; }

  /// In `kTimingOnly`, an input that does not steer may have no bytes.
  Run run(const std::vector<Array>& inputs, Mode mode,
          const sim::LaunchOptions& options = {}) const;

 private:
  /// One device's arrays, by number.
  struct DeviceArrays {
    std::vector<Output> own;
    /// Those that it has not made or cut out are the caller's.
    std::vector<const std::byte*> data;
  };

  bool mustCompute(size_t launch) const;
  Shards shardsOf(size_t array, std::span<const compiler::Sharding> shardings,
                  size_t position) const;
  DeviceArrays distribute(const std::vector<Array>& inputs, int device) const;
  Launch launch(size_t number, std::span<DeviceArrays> devices, Mode mode,
                const sim::LaunchOptions& options, sim::Backlog& backlog) const;
  Output collect(size_t output, std::span<DeviceArrays> devices) const;

  compiler::CompiledModule module_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
  isa::Topology topology_;
  std::vector<isa::ArrayType> input_types_;
  /// By array.
  std::vector<isa::ArrayType> types_;
  std::vector<bool> steering_;
  /// By launch, and one more: the number of its first result.
  std::vector<size_t> first_result_;
};

}  // namespace tpusim::driver
