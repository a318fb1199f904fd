#include "python/native/pipeline.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tools/pipeline/pipeline.h"
#include "traces/pipeline_render.h"
#include "traces/views.h"

namespace tpusim::python {
namespace {

namespace nb = nanobind;

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

struct Compiled {
  std::unique_ptr<const pipeline::Pipeline> program;
  std::vector<std::string> explanation;
};

Compiled* compile(const std::string& module, const std::string& config, const nb::bytes& path,
                  const std::string& compat, const std::string& topology,
                  const std::string& xla_flags) {
  const std::string device(path.c_str(), path.size());
  const nb::gil_scoped_release released;
  auto compiled = std::make_unique<Compiled>();
  compiled->program = std::make_unique<pipeline::Pipeline>(
      module, "the program", mpmd::parseConfig(config, "Config"),
      pipeline::Options{{.device = device,
                         .compat = compat,
                         .provenance = compiler::Provenance::kThisProcess,
                         .xla_flags = xla_flags},
                        topology,
                        [&](const std::string& line) { compiled->explanation.push_back(line); }});
  return compiled.release();
}

pipeline::Run run(const Compiled& compiled, const std::vector<std::optional<Bytes>>& inputs,
                  bool is_timing_only, sim::LaunchOptions options) {
  std::vector<driver::Array> arrays;
  for (const std::optional<Bytes>& input : inputs) {
    const auto* bytes = input ? reinterpret_cast<const std::byte*>(input->data()) : nullptr;
    arrays.push_back({.bytes = {bytes, bytes + (input ? input->size() : 0)}});
  }
  options.poll = [] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return compiled.program->run(arrays, is_timing_only, options);
}

}  // namespace

void bindPipeline(nb::module_& module) {
  nb::class_<pipeline::Run>(module, "PipelineRun")
      .def("text", [](const pipeline::Run& self) { return traces::toText(self.report); })
      .def("json",
           [](const pipeline::Run& self, bool with_launches) {
             return traces::toJson(
                 self.report,
                 std::span(self.launches).first(with_launches ? self.launches.size() : 0));
           })
      .def("html", [](const pipeline::Run& self) { return traces::toHtml(self.report); })
      .def("trace", [](const pipeline::Run& self) { return traces::toTrace(self.report); })
      .def("take_output", [](pipeline::Run& self, size_t number) {
        const std::vector<std::byte> bytes = std::move(self.outputs.at(number).array.bytes);
        return nb::bytearray(bytes.data(), bytes.size());
      });
  nb::class_<Compiled>(module, "Pipeline")
      .def_ro("explanation", &Compiled::explanation)
      .def("steers", [](const Compiled& self, size_t input) { return self.program->steers(input); })
      .def("run", run, WithoutGil());
  module.def("compile_pipeline", compile);
}

}  // namespace tpusim::python
