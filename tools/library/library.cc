// Implements the public header tpusim.h on top of the runtime.
#include <fmt/ranges.h>

#include "compiler/compile.h"
#include "runtime/profile.h"
#include "tools/library/tpusim.h"
#include "traces/render.h"

namespace tpusim::api {
namespace {

template <typename Action>
auto translatingErrors(Action action) {
  try {
    return action();
  } catch (const tpusim::Error& error) {
    constexpr Error::Kind kKinds[] = {Error::Kind::kInput, Error::Kind::kUnsupported,
                                      Error::Kind::kRefusal, Error::Kind::kFault};
    throw Error(kKinds[static_cast<size_t>(error.kind())], error.what(), error.fields().code,
                {error.fields().location, error.fields().operation, error.fields().remedy});
  }
}

Array arrayOf(const isa::ArrayType& type, std::vector<std::byte> bytes = {}) {
  return {std::string(isa::numpyNameOf(type.format)),
          {type.shape.begin(), type.shape.end()},
          std::move(bytes)};
}

runtime::Array checked(const Array& given, const isa::ArrayType& type, size_t number,
                       bool needs_bytes) {
  if (isa::formatNamed(given.dtype) != type.format || given.shape != arrayOf(type).shape) {
    badInput("input {} is {}[{}], and the kernel takes {}", number, given.dtype,
             fmt::join(given.shape, ","), type.str());
  }
  if (!needs_bytes) return {type};
  if (given.bytes.size() != runtime::hostBytesOf(type)) {
    badInput("input {} has {} bytes, and {} takes {}", number, given.bytes.size(), type.str(),
             runtime::hostBytesOf(type));
  }
  return {type, given.bytes};
}

}  // namespace

struct Module::Compiled {
  runtime::Executable executable;
  sim::LaunchOptions options;

  Result run(const std::vector<Array>& given, runtime::Mode mode) const {
    const std::vector<isa::ArrayType> types = executable.inputTypes();
    if (given.size() != types.size())
      badInput("the module takes {} inputs, and got {}", types.size(), given.size());
    std::vector<runtime::Array> inputs;
    inputs.reserve(types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      inputs.push_back(checked(given[i], types[i], i,
                               mode == runtime::Mode::kValues || executable.isControlInput(i)));
    }
    runtime::Result run = runtime::Session(options).run(executable, inputs, mode);
    Result result{.cycles = run.cycles};
    for (runtime::Output& output : run.outputs)
      result.outputs.push_back(arrayOf(output.array.type, std::move(output.array.bytes)));
    if (run.profile) {
      runtime::priceOverheads(run);
      result.time_us = run.profile->time_us;
      result.json = traces::toJson(*run.profile);
      return result;
    }
    std::vector<traces::Report> reports;
    reports.reserve(run.launches.size());
    for (const runtime::Launch& launch : run.launches)
      result.time_us += reports.emplace_back(launch.fullReport()).time_us;
    if (!reports.empty())
      std::ranges::copy(executable.plan().warnings, std::back_inserter(reports[0].warnings));
    result.json = traces::toJson(reports);
    return result;
  }
};

Module::Module(std::string_view contents, const Options& options) {
  translatingErrors([&] {
    compiler::CompileOptions compile{.device = options.device, .topology = options.topology};
    if (!options.compat.empty()) compile.compat = options.compat;
    if (!options.layouts.empty()) compile.layouts = options.layouts;
    sim::LaunchOptions launch;
    if (!options.mxu_numerics.empty())
      launch.mxu_numerics = sim::mxuNumericsNamed(options.mxu_numerics);
    if (!options.races.empty()) launch.races = sim::racesNamed(options.races);
    if (!options.uninitialized_memory.empty())
      launch.fresh_memory = sim::freshMemoryNamed(options.uninitialized_memory);
    compiled_ = std::make_shared<Compiled>(
        runtime::Executable(compiler::compile(contents, "the module", compile), options.topology),
        launch);
  });
}

std::vector<Array> Module::inputs() const {
  std::vector<Array> arrays;
  for (const isa::ArrayType& type : compiled_->executable.inputTypes())
    arrays.push_back(arrayOf(type));
  return arrays;
}

Result Module::run(const std::vector<Array>& inputs) const {
  return translatingErrors([&] { return compiled_->run(inputs, runtime::Mode::kValues); });
}

Result Module::estimate(const std::vector<Array>& inputs) const {
  return translatingErrors([&] {
    return compiled_->run(inputs.empty() ? this->inputs() : inputs, runtime::Mode::kTimingOnly);
  });
}

}  // namespace tpusim::api
