// Binds kernels, sessions and launches for Python. `tpusim.device` and `tpusim.estimate` submit
// their launches through these.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "compiler/compile.h"
#include "isa/listing.h"
#include "python/native/binding.h"
#include "runtime/rendezvous.h"
#include "traces/render.h"

namespace tpusim::python {
namespace {

struct Kernel {
  std::shared_ptr<const runtime::Kernel> compiled;
  /// If they were asked for: each pass, and the module after it.
  std::vector<std::pair<std::string, std::string>> stages;
};

/// A session, with the topology that the user named; see `topologyFor`.
struct Session {
  Session(const sim::LaunchOptions& options, std::string topology)
      : chips(options), topology(std::move(topology)) {}

  runtime::Session chips;
  std::string topology;
};

using Rewrite = std::function<std::string(const std::string&)>;
/// A pipeline of MLIR's passes, or else the name of a function and that function.
using Pass = std::pair<std::string, std::optional<Rewrite>>;

compiler::CompileOptions compileOptionsOf(const nb::bytes& device, const std::string& compat,
                                          const std::string& layouts,
                                          const std::vector<Pass>& passes,
                                          const std::string& xla_flags) {
  compiler::CompileOptions options{.device = pathOf(device),
                                   .compat = compat,
                                   .layouts = layouts,
                                   .provenance = compiler::Provenance::kThisProcess,
                                   .xla_flags = xla_flags};
  for (const auto& [name, rewrite] : passes) {
    if (rewrite) {
      options.passes.push_back({name, *rewrite});
      continue;
    }
    for (const std::string& pass : compiler::splitPipeline(name)) options.passes.push_back({pass});
  }
  return options;
}

Kernel compile(const std::string& module, compiler::CompileOptions options, bool with_debug_info,
               bool with_stages) {
  Kernel kernel;
  options.with_debug_info = with_debug_info;
  if (with_stages) {
    options.after_pass = [&](std::string_view pass, const std::string& text) {
      kernel.stages.emplace_back(pass, text);
    };
  }
  const nb::gil_scoped_release released;
  plan::Plan plan = compiler::compile(module, "pallas_call", options);
  kernel.compiled = std::make_shared<runtime::Kernel>(plan, 0);
  return kernel;
}

std::vector<bool> controlInputsOf(const Kernel& kernel) {
  std::vector<bool> control_inputs;
  for (const isa::Buffer* input : kernel.compiled->program().inputs())
    control_inputs.push_back(input->is_control_input);
  return control_inputs;
}

template <typename Bytes>
auto* checked(const Bytes& bytes, const isa::Buffer& buffer) {
  if (bytes.size() != runtime::hostBytesOf(buffer.type))
    badInput("{} has {} bytes, and is {}", buffer.name, bytes.size(), buffer.type.str());
  return reinterpret_cast<std::conditional_t<Bytes::ReadOnly, const std::byte, std::byte>*>(
      bytes.data());
}

using Inputs = std::vector<std::optional<InputBytes>>;
using Outputs = std::vector<OutputBytes>;
/// A device's logical id, its chip, its operands and its results.
using Part = std::tuple<int, int, Inputs, Outputs>;

sim::LaunchArrays arraysOf(const runtime::Kernel& kernel, const Inputs& inputs,
                           const Outputs& outputs) {
  sim::LaunchArrays arrays;
  for (const isa::Buffer* buffer : kernel.program().inputs()) {
    const std::optional<InputBytes>& bytes = inputs.at(buffer->input);
    arrays.inputs.push_back(bytes ? checked(*bytes, *buffer) : nullptr);
  }
  for (const isa::Buffer* buffer : kernel.program().outputs()) {
    if (!outputs.empty()) arrays.outputs.push_back(checked(outputs.at(buffer->output), *buffer));
  }
  return arrays;
}

std::vector<runtime::Part> partsOf(const runtime::Kernel& kernel, const std::vector<Part>& parts) {
  std::vector<runtime::Part> bound;
  bound.reserve(parts.size());
  for (const auto& [id, chip, inputs, outputs] : parts)
    bound.push_back({{.chip = chip, .id = id}, arraysOf(kernel, inputs, outputs)});
  return bound;
}

runtime::Launch launch(Session& session, const Kernel& kernel, const std::vector<Part>& parts) {
  int chips = 1;
  for (const Part& part : parts) chips = std::max(chips, std::get<1>(part) + 1);
  return session.chips.launch(
      kernel.compiled, partsOf(*kernel.compiled, parts),
      runtime::topologyFor(session.topology, chips, kernel.compiled->chip()));
}

sim::LaunchOptions launchOptionsOf(const std::string& mxu_numerics, const std::string& races,
                                   const std::string& uninitialized_memory,
                                   std::optional<int64_t> max_cycles) {
  sim::LaunchOptions options{.mxu_numerics = sim::mxuNumericsNamed(mxu_numerics),
                             .races = sim::racesNamed(races),
                             .fresh_memory = sim::freshMemoryNamed(uninitialized_memory)};
  options.max_cycles = max_cycles.value_or(options.max_cycles);
  options.poll = [] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return options;
}

/// Only the kernels that were compiled with debug information are inspected.
void inspect(Session& session, const std::vector<std::string>& lines,
             const std::vector<std::vector<int64_t>>& steps, bool stops_at_nans) {
  sim::Inspection inspection{.stops_at_nans = stops_at_nans};
  for (const std::string& line : lines) inspection.watched.push_back(isa::SourceLine::parse(line));
  for (const std::vector<int64_t>& step : steps)
    inspection.steps.emplace_back(step.begin(), step.end());
  session.chips.inspectWith(
      [inspection](const runtime::Kernel& kernel) -> std::unique_ptr<sim::Inspector> {
        if (!kernel.program().debug_info) return nullptr;
        return std::make_unique<sim::Inspector>(kernel.program(), kernel.chip(), inspection);
      });
}

nb::list takeHits(runtime::Launch& launch) {
  const auto listOf = [](const Index& index) { return std::vector(index.begin(), index.end()); };
  nb::list hits;
  for (const sim::Hit& hit : launch.takeHits()) {
    hits.append(nb::make_tuple(hit.line, hit.core.chip, hit.core.core, listOf(hit.grid_step),
                               std::string(isa::numpyNameOf(hit.type.format)), hit.is_mask,
                               listOf(hit.type.shape),
                               nb::bytearray(hit.bytes.data(), hit.bytes.size()),
                               nb::bytearray(hit.masked.data(), hit.masked.size())));
  }
  return hits;
}

void bindLaunch(nb::module_& module) {
  using runtime::Launch;
  nb::class_<Launch>(module, "Launch")
      .def("take_hits", takeHits)
      .def("set_caller", [](Launch& self, const std::string& path,
                            const std::string& call_site) { self.setCaller(path, call_site); })
      .def("handles", &Launch::handles)
      .def("json", [](const Launch& self) { return traces::toJson(self.report()); })
      .def(
          "text", [](const Launch& self) { return traces::toText(self.fullReport()); },
          WithoutGil())
      .def(
          "advice", [](const Launch& self) { return traces::toJson(self.advice()); }, WithoutGil())
      .def(
          "cycles_of",
          [](const Launch& self, const std::string& cause) {
            return self.cyclesOf(isa::causeNamed(cause).value_or(isa::Cause::kKernel));
          },
          WithoutGil())
      .def(
          "compute",
          [](const Launch& self, const std::vector<Part>& parts) {
            self.compute(partsOf(self.kernel(), parts));
          },
          WithoutGil());
}

/// Each method may wait for a launch, whose thread needs the GIL to look for Ctrl-C.
void bindRendezvous(nb::module_& module) {
  using runtime::Rendezvous;
  nb::class_<Rendezvous>(module, "Rendezvous")
      .def(
          "__init__",
          [](Rendezvous* self, Session& session, std::vector<int> chips) {
            new (self) Rendezvous(session.chips, std::move(chips), session.topology);
          },
          nb::keep_alive<1, 2>())
      .def(
          "launch",
          [](Rendezvous& self, int device, int site, int scope, const Kernel& kernel,
             const Inputs& inputs, const Outputs& outputs) {
            self.launch({site, scope}, device, kernel.compiled,
                        arraysOf(*kernel.compiled, inputs, outputs));
          },
          WithoutGil())
      .def(
          "check_in",
          [](Rendezvous& self, int device, int site, int scope, const std::vector<int>& group) {
            self.checkIn({site, scope}, device, group);
          },
          WithoutGil())
      .def("abandon", &Rendezvous::abandon, WithoutGil())
      .def("stop_now", &Rendezvous::stopNow, WithoutGil())
      .def("raise_fault", &Rendezvous::rethrowFault, WithoutGil())
      .def("launches", &Rendezvous::launches, WithoutGil());
}

}  // namespace

void bindSession(nb::module_& module) {
  nb::class_<sim::LaunchOptions>(module, "LaunchOptions")
      .def(nb::new_(&launchOptionsOf), nb::arg("mxu_numerics"), nb::arg("races"),
           nb::arg("uninitialized_memory"), nb::arg("max_cycles").none())
      .def_rw("checks", &sim::LaunchOptions::checks);
  nb::class_<compiler::CompileOptions>(module, "CompileOptions").def(nb::new_(&compileOptionsOf));
  nb::class_<Kernel>(module, "Kernel")
      .def_ro("stages", &Kernel::stages)
      .def("listing",
           [](const Kernel& self) { return isa::printListing(self.compiled->program()); })
      .def_prop_ro("control_inputs", controlInputsOf)
      .def_prop_ro("name", [](const Kernel& self) { return self.compiled->program().name; });
  module.def("compile", compile);
  module.def("split_pipeline",
             [](const std::string& pipeline) { return compiler::splitPipeline(pipeline); });
  nb::class_<Session>(module, "Session")
      .def(nb::init<const sim::LaunchOptions&, std::string>())
      .def("launch", launch, WithoutGil())
      .def("inspect", inspect, WithoutGil())
      .def(
          "require_idle", [](Session& self) { self.chips.requireIdle(); }, WithoutGil())
      .def("set_interrupted", [](Session& self, bool on) { self.chips.setInterrupted(on); });
  bindLaunch(module);
  bindRendezvous(module);
}

}  // namespace tpusim::python
