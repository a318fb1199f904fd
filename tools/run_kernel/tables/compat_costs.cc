// `--compat-costs`. Each cell of the table comes from compiling and timing the same tiled matmul
// with one pair of types, with `compat` "all".
#include <atomic>
#include <future>
#include <thread>

#include "compiler/compile.h"
#include "runtime/session.h"
#include "tools/run_kernel/tables/tables.h"

namespace tpusim::cli {
namespace {

using isa::Format;

struct Problem {
  const char* name;
  std::array<int, 3> size;  ///< Rows, depth, columns.
  std::array<int, 3> block;
};
constexpr Problem kProblems[] = {{"Decode", {16, 4096, 4096}, {16, 1024, 1024}},
                                 {"Prefill", {2048, 4096, 4096}, {1024, 512, 1024}}};

struct OperandType {
  Format format;
  const char* mlir;
};
constexpr OperandType kTypes[] = {{Format::kF32, "f32"},
                                  {Format::kBf16, "bf16"},
                                  {Format::kE4m3fn, "f8E4M3FN"},
                                  {Format::kE5m2, "f8E5M2"},
                                  {Format::kE4m3b11fnuz, "f8E4M3B11FNUZ"},
                                  {Format::kE2m1, "f4E2M1FN"},
                                  {Format::kS8, "i8"},
                                  {Format::kS4, "i4"}};

/// What Pallas emits for `out += x @ w` over a grid of (rows, columns, depth).
constexpr const char* kKernel = R"(
!x = memref<{m}x{k}x{lhs}>
!w = memref<{k}x{n}x{rhs}>
!out = memref<{m}x{n}x{acc}>
!lhs = vector<{m}x{k}x{lhs}>
!rhs = vector<{k}x{n}x{rhs}>
!sum = vector<{m}x{n}x{acc}>
func.func @matmul(%i: i32, %j: i32, %k: i32, %x: !x, %w: !w, %out: !out) attributes {{
    iteration_bounds = array<i64: {grid_m}, {grid_n}, {grid_k}>,
    window_params = [{{transform_indices = @x}}, {{transform_indices = @w}}, {{transform_indices = @out}}]}} {{
  %0 = arith.constant 0 : index
  %first = arith.constant 0 : i32
  %zero = arith.constant dense<{zero}> : !sum
  %starts = arith.cmpi eq, %k, %first : i32
  scf.if %starts {{
    vector.store %zero, %out[%0, %0] : !out, !sum
  }}
  %lhs = vector.load %x[%0, %0] : !x, !lhs
  %rhs = vector.load %w[%0, %0] : !w, !rhs
  %old = vector.load %out[%0, %0] : !out, !sum
  %product = tpu.matmul %lhs, %rhs, %zero : !lhs, !rhs, !sum -> !sum
  %new = arith.{add} %old, %product : !sum
  vector.store %new, %out[%0, %0] : !out, !sum
  return
}}
func.func @x(%i: i32, %j: i32, %k: i32) -> (i32, i32) {{ return %i, %k : i32, i32 }}
func.func @w(%i: i32, %j: i32, %k: i32) -> (i32, i32) {{ return %k, %j : i32, i32 }}
func.func @out(%i: i32, %j: i32, %k: i32) -> (i32, i32) {{ return %i, %j : i32, i32 }}
)";

std::string cellFor(const Problem& problem, OperandType lhs, OperandType rhs,
                    const std::string& device) {
  using namespace fmt::literals;
  const bool integers = !isa::isFloat(lhs.format) && !isa::isFloat(rhs.format);
  const auto [m, k, n] = problem.block;
  const std::string text = fmt::format(
      fmt::runtime(kKernel), "m"_a = m, "k"_a = k, "n"_a = n, "grid_m"_a = problem.size[0] / m,
      "grid_k"_a = problem.size[1] / k, "grid_n"_a = problem.size[2] / n, "lhs"_a = lhs.mlir,
      "rhs"_a = rhs.mlir, "acc"_a = integers ? "i32" : "f32", "zero"_a = integers ? "0" : "0.0",
      "add"_a = integers ? "addi" : "addf");
  const runtime::Executable executable(compiler::compile(
      text, "matmul",
      {.device = device, .compat = "all", .provenance = compiler::Provenance::kThisProcess}));
  const runtime::Result run = runtime::Session().run(executable, std::vector<runtime::Array>(2),
                                                     runtime::Mode::kTimingOnly);
  const traces::Report& report = run.launches[0].report();
  std::string time = fmt::format("{:.0f}", report.time_us);
  if (report.overhead[isa::Cause::kCompat].instructions == 0) return time;
  const int64_t added = run.launches[0].cyclesOf(isa::Cause::kCompat);
  const auto& known = executable.kernels()[0]->chip().compat.known;
  return fmt::format("{} ({}%){}", time, (100 * added + report.cycles / 2) / report.cycles,
                     known.contains({lhs.format, rhs.format}) ? "" : "*");
}

std::string tableFor(const Problem& problem, const std::vector<std::string>& devices) {
  constexpr size_t kCount = std::size(kTypes);
  std::vector<std::vector<std::string>> rows(1 + kCount * kCount);
  rows[0] = {"Left x right"};
  for (const std::string& device : devices) rows[0].push_back(isa::loadGeneration(device).name);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t pair = 0; (pair = next++) < kCount * kCount;) {
      const OperandType lhs = kTypes[pair / kCount];
      const OperandType rhs = kTypes[pair % kCount];
      rows[1 + pair] = {fmt::format("{} x {}", isa::nameOf(lhs.format), isa::nameOf(rhs.format))};
      for (const std::string& device : devices)
        rows[1 + pair].push_back(cellFor(problem, lhs, rhs, device));
    }
  };
  std::vector<std::future<void>> workers(std::max(1U, std::thread::hardware_concurrency()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  const auto [m, k, n] = problem.size;
  return fmt::format("\n## {}: [{}, {}] x [{}, {}], in blocks of {} x {} x {}\n\n{}", problem.name,
                     m, k, k, n, problem.block[0], problem.block[1], problem.block[2],
                     markdownTable(rows));
}

}  // namespace

std::string compatCosts(const std::vector<std::string>& devices) {
  std::string text =
      "Each cell is the simulated time in microseconds on one core. Where the pair is emulated, "
      "the share of\n"
      "that time which compat mode's instructions add follows. `*`: the real compiler may refuse "
      "the pair.\n";
  for (const Problem& problem : kProblems) text += tableFor(problem, devices);
  return text;
}

}  // namespace tpusim::cli
