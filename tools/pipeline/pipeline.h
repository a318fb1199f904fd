// A compiled program that spans several meshes: where the compiler, the simulator and the report of
// a pipeline meet.
#pragma once

#include "compiler/mpmd/program.h"
#include "compiler/tile/plan.h"
#include "tools/driver/executable.h"
#include "tools/pipeline/placement.h"
#include "traces/pipeline.h"

namespace tpusim::pipeline {

struct Options {
  /// `after_pass` also gets the module after each MPMD pass, and each kernel.
  compiler::CompileOptions compile;
  /// Empty for the smallest usual one.
  std::string topology;
  /// Receives each line that says why a value is on its mesh.
  std::function<void(const std::string& line)> explain;
};

struct Run {
  traces::PipelineReport report;
  /// One for each launch, in program order. Their overheads lack their cycles.
  std::vector<traces::Report> launches;
  /// Empty if the run was timing only.
  std::vector<driver::Output> outputs;
};

class Pipeline {
 public:
  /// `name` is for messages.
  Pipeline(std::string_view contents, const std::string& name, const mpmd::Config& config,
           const Options& options);

  const std::vector<std::shared_ptr<const driver::Kernel>>& kernels() const { return kernels_; }
  std::vector<isa::ArrayType> inputTypes() const;
  std::vector<isa::ArrayType> outputTypes() const;
  /// Whether a timing-only run needs the values of this input.
  bool steers(size_t input) const { return steering_[plan_.inputs[input].array]; }

  /// If `is_timing_only`, an input that does not steer may have no bytes.
  Run run(const std::vector<driver::Array>& inputs, bool is_timing_only,
          const sim::LaunchOptions& options = {}) const;

 private:
  void findSteering();

  std::string schedule_;
  Placement placement_;
  /// Its kernels have moved to `kernels_`.
  tile::Plan plan_;
  std::vector<std::shared_ptr<const driver::Kernel>> kernels_;
  /// By array.
  std::vector<bool> steering_;
};

}  // namespace tpusim::pipeline
