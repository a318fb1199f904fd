// Binds whole programs for Python: on one mesh for `tpusim.profile`, and on several for
// `tpusim.mpmd`.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "compiler/compile.h"
#include "python/native/binding.h"
#include "runtime/mpmd.h"
#include "runtime/profile.h"
#include "runtime/views.h"
#include "traces/pipeline_render.h"
#include "traces/views.h"

namespace tpusim::python {
namespace {

struct Program {
  runtime::Executable executable;
  /// For an MPMD program, the lines that say why each value is on its mesh.
  std::vector<std::string> explanation;
};

Program compileOnOneMesh(const std::string& module, compiler::CompileOptions options,
                         const std::string& topology, const std::vector<int>& chips,
                         const compiler::Progress& progress) {
  options.is_program = true;
  options.progress = progress;
  const isa::Topology joined = runtime::topologyFor(topology, std::ranges::max(chips) + 1,
                                                    isa::loadGeneration(options.device));
  options.topology = joined.str();
  options.chips = {chips};
  plan::Plan plan = compiler::compile(module, "the program", options);
  // A program that shards nothing runs on one device.
  std::vector<int> used(
      chips.begin(),
      chips.begin() + std::min<int64_t>(plan.meshes.front().devices(), std::ssize(chips)));
  return {runtime::Executable(std::move(plan), {joined, {std::move(used)}}, progress)};
}

Program compileOnMeshes(const std::string& module, const compiler::CompileOptions& options,
                        const std::string& topology, const std::string& config) {
  std::vector<std::string> explanation;
  runtime::Executable executable = runtime::compileMpmd(
      module, "the program", mpmd::parseConfig(config, "Config"),
      {options, topology, [&](const std::string& line) { explanation.push_back(line); }});
  return {std::move(executable), std::move(explanation)};
}

runtime::Result run(const Program& program, const std::vector<std::optional<InputBytes>>& inputs,
                    bool is_timing_only, const sim::LaunchOptions& options) {
  std::vector<runtime::Array> arrays;
  for (const std::optional<InputBytes>& input : inputs) {
    const auto* bytes = input ? reinterpret_cast<const std::byte*>(input->data()) : nullptr;
    arrays.push_back({.bytes = {bytes, bytes + (input ? input->size() : 0)}});
  }
  return runtime::Session(options).run(
      program.executable, arrays,
      is_timing_only ? runtime::Mode::kTimingOnly : runtime::Mode::kValues);
}

}  // namespace

void bindProgram(nb::module_& module) {
  using runtime::Result;
  nb::class_<Result>(module, "ProgramRun")
      .def("text",
           [](const Result& self) {
             return self.pipeline ? traces::toText(*self.pipeline) : traces::toText(*self.profile);
           })
      .def("json",
           [](const Result& self, bool with_launches) {
             if (self.profile) return traces::toJson(*self.profile);
             return traces::toJson(*self.pipeline,
                                   with_launches ? self.reports() : std::vector<traces::Report>());
           })
      .def("html", [](const Result& self) { return traces::toHtml(*self.pipeline); })
      .def("trace",
           [](const Result& self) {
             return self.pipeline ? traces::toTrace(*self.pipeline)
                                  : traces::toTrace(*self.profile);
           })
      .def("save_xprof",
           [](const Result& self, const nb::bytes& folder) {
             traces::saveForXprof(*self.profile, pathOf(folder));
           })
      .def("price_overheads", runtime::priceOverheads, WithoutGil())
      .def("take_output", [](Result& self, size_t number) {
        const std::vector<std::byte> bytes = std::move(self.outputs.at(number).array.bytes);
        return nb::bytearray(bytes.data(), bytes.size());
      });
  nb::class_<Program>(module, "Program")
      .def_ro("explanation", &Program::explanation)
      .def("is_control_input",
           [](const Program& self, size_t input) { return self.executable.isControlInput(input); })
      .def("run", run, WithoutGil());
  module.def("profile_page",
             [](const std::vector<std::pair<std::string, Result*>>& runs,
                const traces::SourceReader& read, const compiler::Progress& progress) {
               return withoutGil([&] { return runtime::pageOf(runs, read, progress); });
             });
  module.def("compile_program", compileOnOneMesh, WithoutGil());
  module.def("compile_pipeline", compileOnMeshes, WithoutGil());
}

}  // namespace tpusim::python
