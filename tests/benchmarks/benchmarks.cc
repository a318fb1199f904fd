// The parts that take the host's time. Each SIMD routine runs beside its scalar twin.
#include <benchmark/benchmark.h>
#include <hwy/aligned_allocator.h>

#include <chrono>

#include "compiler/compile.h"
#include "compiler/schedule/schedule.h"
#include "kernels/built_in.h"
#include "runtime/session.h"
#include "sim/simd/simd.h"

namespace tpusim {
namespace {

constexpr int kVregWords = 8 * isa::TensorCore::kLanes;

benchmark::Counter rateOf(double per_iteration) {
  return {per_iteration, benchmark::Counter::kIsIterationInvariantRate};
}

void mxuProduct(benchmark::State& state, void (*multiply)(const sim::simd::Product&)) {
  constexpr int kRows = 16;
  constexpr int kSide = 128;
  const auto values = hwy::AllocateAligned<float>(kSide * kSide);
  std::fill_n(values.get(), kSide * kSide, 0.5F);
  std::vector<uint32_t> results(kRows * kSide);
  std::vector<uint32_t*> lines(kRows);
  for (int row = 0; row < kRows; ++row) lines[row] = &results[row * kSide];
  for ([[maybe_unused]] const auto iteration : state) {
    multiply({values.get(), values.get(), kRows, kSide, kSide, false, lines.data()});
    benchmark::ClobberMemory();
  }
  state.counters["flop"] = rateOf(2.0 * kRows * kSide * kSide);
}
BENCHMARK_CAPTURE(mxuProduct, simd, sim::simd::multiply);
BENCHMARK_CAPTURE(mxuProduct, scalar, sim::simd::multiplyScalar);

void vpuLoop(benchmark::State& state, isa::Alu alu, bool with_simd) {
  const std::vector<uint32_t> in(kVregWords, isa::wordOf(0.75F));
  std::vector<uint32_t> out(kVregWords);
  for ([[maybe_unused]] const auto iteration : state) {
    if (with_simd) {
      sim::simd::evaluate(alu, isa::Format::kF32, in.data(), in.data(), out.data(), kVregWords);
    } else {
      for (int i = 0; i < kVregWords; ++i)
        out[i] = isa::evaluate(alu, isa::Format::kF32, in[i], in[i]);
    }
    benchmark::ClobberMemory();
  }
}
BENCHMARK_CAPTURE(vpuLoop, add_simd, isa::Alu::kAdd, true);
BENCHMARK_CAPTURE(vpuLoop, add_scalar, isa::Alu::kAdd, false);
BENCHMARK_CAPTURE(vpuLoop, pow2_simd, isa::Alu::kPow2, true);
BENCHMARK_CAPTURE(vpuLoop, pow2_scalar, isa::Alu::kPow2, false);

plan::Plan compileBuiltIn(const char* name) {
  return compiler::compile(*kernels::builtIn(name), name, {});
}

void scheduling(benchmark::State& state, const char* name) {
  const plan::Plan module = compileBuiltIn(name);
  size_t instructions = 0;
  for (const isa::Block& block : module.kernels[0].blocks)
    instructions += block.instructions.size();
  for ([[maybe_unused]] const auto iteration : state)
    benchmark::DoNotOptimize(compiler::schedule(module.kernels[0], module.chip));
  state.counters["instructions"] = rateOf(static_cast<double>(instructions));
}
BENCHMARK_CAPTURE(scheduling, matmul, "matmul")->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(scheduling, attention, "attention")->Unit(benchmark::kMillisecond);

std::vector<runtime::Array> inputsOf(const char* name) {
  std::vector<runtime::Array> inputs;
  for (const isa::ArrayType& type : runtime::Executable(compileBuiltIn(name)).inputTypes()) {
    inputs.push_back({type, std::vector<std::byte>(runtime::hostBytesOf(type), std::byte{0x3c})});
  }
  return inputs;
}

/// The part of a run with values that goes into looking for races and undefined outputs.
void checks(benchmark::State& state, const char* name) {
  const std::vector<runtime::Array> inputs = inputsOf(name);
  const runtime::Executable executable(compileBuiltIn(name));
  const auto seconds = [&](bool with_checks) {
    const auto start = std::chrono::steady_clock::now();
    benchmark::DoNotOptimize(runtime::Session({.checks = with_checks})
                                 .run(executable, inputs, runtime::Mode::kValues)
                                 .cycles);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  double with = 0;
  double without = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    with += seconds(true);
    without += seconds(false);
  }
  state.counters["share"] = 1 - without / with;
}
BENCHMARK_CAPTURE(checks, matmul, "matmul")->Iterations(10)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(checks, matmul_int4, "matmul_int4")
    ->Iterations(10)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(checks, softmax, "softmax")->Iterations(10)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(checks, attention, "attention")->Iterations(10)->Unit(benchmark::kMillisecond);

/// From the text of the kernel to its report.
void wholeRun(benchmark::State& state, const char* name, runtime::Mode mode) {
  const std::vector<runtime::Array> inputs = inputsOf(name);
  for ([[maybe_unused]] const auto iteration : state)
    benchmark::DoNotOptimize(
        runtime::Session().run(runtime::Executable(compileBuiltIn(name)), inputs, mode).cycles);
}
BENCHMARK_CAPTURE(wholeRun, matmul, "matmul", runtime::Mode::kValues)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(wholeRun, matmul_timing_only, "matmul", runtime::Mode::kTimingOnly)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(wholeRun, attention, "attention", runtime::Mode::kValues)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tpusim
