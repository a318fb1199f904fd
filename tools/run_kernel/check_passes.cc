#include "tools/run_kernel/check_passes.h"

#include <algorithm>

#include "traces/render.h"

namespace tpusim::cli {

std::string checkPasses(const Source& source, const Options& options,
                        const std::vector<runtime::Array>& inputs, FILE* out) {
  const std::span<const std::string> passes = options.passes;
  const size_t width = std::max<size_t>(std::ranges::max(passes, {}, &std::string::size).size(), 8);
  const auto printRow = [&](std::string_view pass, std::string_view cycles, std::string_view change,
                            std::string_view bits) {
    fmt::print(out, "{:<{}} {:>13} {:>11}  {}\n", pass, width, cycles, change, bits);
  };

  const runtime::Executable plain = source.compile({});
  runtime::Result baseline =
      runtime::Session(options.launch).run(plain, inputs, runtime::Mode::kValues);
  std::vector<runtime::Array> expected;
  expected.reserve(baseline.outputs.size());
  for (runtime::Output& output : baseline.outputs) expected.push_back(std::move(output.array));
  printRow("pass", "cycles", "change", "bits");
  printRow("(none)", traces::withCommas(baseline.cycles), "", "");

  std::string verdict;
  int64_t previous = baseline.cycles;
  for (size_t count = 1; count <= passes.size(); ++count) {
    const std::string& pass = passes[count - 1];
    try {
      const runtime::Executable executable = source.compile(passes.first(count));
      if (executable.inputTypes() != plain.inputTypes() ||
          executable.outputTypes() != plain.outputTypes()) {
        fail(ErrorKind::kFault, "the kernel's inputs or outputs have other types");
      }
      const runtime::Result run = runtime::Session(options.launch)
                                      .run(executable, inputs, runtime::Mode::kValuesAndOrigins);
      const std::string differences = describeDifferences(run.outputs, expected, {});
      const int64_t change = run.cycles - std::exchange(previous, run.cycles);
      printRow(pass, traces::withCommas(run.cycles),
               (change > 0 ? "+" : "") + traces::withCommas(change),
               differences.empty() ? "same" : "CHANGED");
      if (verdict.empty() && !differences.empty())
        verdict = fmt::format("the first pass to change a bit is {}\n{}", pass, differences);
    } catch (const Error& error) {
      throw error.prefixed(fmt::format("{}after the pass {}", verdict, pass));
    }
  }
  fmt::print(out, "\n");
  return verdict;
}

}  // namespace tpusim::cli
