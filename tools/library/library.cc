// The public header, over the driver.
#include <fmt/ranges.h>

#include "tools/driver/executable.h"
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
    throw Error(kKinds[static_cast<size_t>(error.kind())], error.what(), error.code());
  }
}

Array arrayOf(const isa::ArrayType& type, std::vector<std::byte> bytes = {}) {
  return {std::string(isa::numpyNameOf(type.format)),
          {type.shape.begin(), type.shape.end()},
          std::move(bytes)};
}

driver::Array checked(const Array& given, const isa::ArrayType& type, size_t number,
                      bool needs_bytes) {
  if (isa::formatNamed(given.dtype) != type.format || given.shape != arrayOf(type).shape) {
    badInput("input {} is {}[{}], and the kernel takes {}", number, given.dtype,
             fmt::join(given.shape, ","), type.str());
  }
  if (!needs_bytes) return {type};
  if (given.bytes.size() != driver::hostBytesOf(type)) {
    badInput("input {} has {} bytes, and {} takes {}", number, given.bytes.size(), type.str(),
             driver::hostBytesOf(type));
  }
  return {type, given.bytes};
}

}  // namespace

struct Module::Compiled {
  driver::Executable executable;
  sim::LaunchOptions options;

  Result run(const std::vector<Array>& given, driver::Mode mode) const {
    const std::vector<isa::ArrayType>& types = executable.inputTypes();
    if (given.size() != types.size())
      badInput("the module takes {} inputs, and got {}", types.size(), given.size());
    std::vector<driver::Array> inputs;
    inputs.reserve(types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      inputs.push_back(
          checked(given[i], types[i], i, mode == driver::Mode::kValues || executable.steers(i)));
    }
    driver::Run run = executable.run(inputs, mode, options);
    Result result{.cycles = run.cycles()};
    for (driver::Output& output : run.outputs)
      result.outputs.push_back(arrayOf(output.array.type, std::move(output.array.bytes)));
    std::vector<traces::Report> reports;
    reports.reserve(run.launches.size());
    for (const driver::Launch& launch : run.launches)
      result.time_us += reports.emplace_back(launch.fullReport()).time_us;
    if (!reports.empty())
      std::ranges::copy(executable.warnings(), std::back_inserter(reports[0].warnings));
    result.json = traces::toJson(reports);
    return result;
  }
};

Module::Module(std::string_view contents, const Options& options) {
  translatingErrors([&] {
    compiler::CompileOptions compile{.device = options.device};
    if (!options.compat.empty()) compile.compat = options.compat;
    if (!options.layouts.empty()) compile.layouts = options.layouts;
    sim::LaunchOptions launch;
    if (!options.mxu_numerics.empty())
      launch.mxu_numerics = sim::mxuNumericsNamed(options.mxu_numerics);
    if (!options.races.empty()) launch.races = sim::racesNamed(options.races);
    if (!options.uninitialized_memory.empty())
      launch.fresh_memory = sim::freshMemoryNamed(options.uninitialized_memory);
    compiled_ = std::make_shared<Compiled>(
        driver::Executable(compiler::compile(contents, "the module", compile), options.topology),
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
  return translatingErrors([&] { return compiled_->run(inputs, driver::Mode::kValues); });
}

Result Module::estimate(const std::vector<Array>& inputs) const {
  return translatingErrors([&] {
    return compiled_->run(inputs.empty() ? this->inputs() : inputs, driver::Mode::kTimingOnly);
  });
}

}  // namespace tpusim::api
