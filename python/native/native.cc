// `tpusim._native`: the driver, for the Python package alone.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "compiler/compile.h"
#include "isa/files.h"
#include "python/native/pipeline.h"
#include "tools/driver/kernel.h"
#include "tools/driver/views.h"
#include "traces/render.h"

namespace tpusim::python {
namespace {

namespace nb = nanobind;

/// Arrays come as their bytes, because the buffer protocol knows no bf16, fp8 or int4.
using InputBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Lets one thread stop the launches of another.
struct Switch {
  std::shared_ptr<std::atomic<bool>> is_set = std::make_shared<std::atomic<bool>>(false);
};

struct Kernel {
  std::shared_ptr<const driver::Kernel> compiled;
};

/// Paths come as bytes, since they need not be valid UTF-8.
std::string pathOf(const nb::bytes& path) { return {path.c_str(), path.size()}; }

Kernel compile(const std::string& module, const nb::bytes& device, const std::string& compat,
               const std::string& layouts, const std::string& passes,
               const std::string& xla_flags) {
  const std::string path = pathOf(device);
  const nb::gil_scoped_release released;
  compiler::CompiledModule compiled =
      compiler::compile(module, "pallas_call",
                        {.device = path,
                         .compat = compat,
                         .layouts = layouts,
                         .passes = compiler::splitPipeline(passes),
                         .provenance = compiler::Provenance::kThisProcess,
                         .xla_flags = xla_flags});
  return {std::make_shared<driver::Kernel>(compiled, 0)};
}

std::vector<bool> steeringOf(const Kernel& kernel) {
  std::vector<bool> steering;
  for (const isa::Buffer* input : kernel.compiled->program().inputs())
    steering.push_back(input->steers);
  return steering;
}

template <typename Bytes>
auto* checked(const Bytes& bytes, const isa::Buffer& buffer) {
  if (bytes.size() != driver::hostBytesOf(buffer.type))
    badInput("{} has {} bytes, and is {}", buffer.name, bytes.size(), buffer.type.str());
  return reinterpret_cast<std::conditional_t<Bytes::ReadOnly, const std::byte, std::byte>*>(
      bytes.data());
}

/// A device's logical id, its chip, its operands and its results.
using Part = std::tuple<int, int, std::vector<std::optional<InputBytes>>, std::vector<OutputBytes>>;

driver::Part partOf(const isa::Program& program, const Part& part) {
  const auto& [id, chip, inputs, outputs] = part;
  sim::LaunchArrays arrays;
  for (const isa::Buffer* buffer : program.inputs()) {
    const std::optional<InputBytes>& bytes = inputs.at(buffer->input);
    arrays.inputs.push_back(bytes ? checked(*bytes, *buffer) : nullptr);
  }
  for (const isa::Buffer* buffer : program.outputs()) {
    if (!outputs.empty()) arrays.outputs.push_back(checked(outputs.at(buffer->output), *buffer));
  }
  return {{.chip = chip, .id = id}, arrays};
}

driver::Launch launch(const Kernel& kernel, const std::vector<Part>& parts,
                      const std::string& topology, int chips, sim::LaunchOptions options,
                      const Switch& stop, sim::Backlog* backlog) {
  std::vector<driver::Part> bound;
  bound.reserve(parts.size());
  for (const Part& part : parts) bound.push_back(partOf(kernel.compiled->program(), part));
  options.poll = [stopped = stop.is_set] {
    if (*stopped) fail(ErrorKind::kFault, "the launch was interrupted");
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return {kernel.compiled, bound, driver::topologyFor(topology, chips, kernel.compiled->chip()),
          options, backlog};
}

sim::LaunchOptions launchOptionsOf(const std::string& mxu_numerics, const std::string& races,
                                   const std::string& uninitialized_memory,
                                   std::optional<int64_t> max_cycles) {
  sim::LaunchOptions options{.mxu_numerics = sim::mxuNumericsNamed(mxu_numerics),
                             .races = sim::racesNamed(races),
                             .fresh_memory = sim::freshMemoryNamed(uninitialized_memory)};
  options.max_cycles = max_cycles.value_or(options.max_cycles);
  return options;
}

/// A chip's figures for one core, by the names of the fields of JAX's `TpuInfo`.
std::map<std::string, int64_t> tpuInfoOf(const isa::Generation& chip) {
  using enum isa::Format;
  return {{"num_cores", chip.cores()},
          {"num_sublanes", chip.sublanes},
          {"mxu_column_size", chip.mxu.side},
          {"num_mxus", chip.mxu.count},
          {"num_accumulators", chip.mxu.accumulators},
          {"vmem_capacity_bytes", chip.memory.vmem_bytes},
          {"smem_capacity_bytes", chip.memory.smem_bytes},
          {"hbm_capacity_bytes", chip.memory.hbm_bytes},
          {"mem_bw_bytes_per_second",
           std::llround(chip.dma.read_rate * chip.clock_ghz * 1e9 / chip.cores())},
          {"bf16_ops_per_second", std::llround(chip.peakOps(kBf16))},
          {"int8_ops_per_second", std::llround(chip.peakOps(kS8))},
          {"fp8_ops_per_second", std::llround(chip.peakOps(kE5m2))},
          {"int4_ops_per_second", std::llround(chip.peakOps(kS4))}};
}

/// For each of the first `devices` chips, its slice and its place there.
std::vector<std::pair<int, std::vector<int64_t>>> coordinatesOf(const nb::bytes& device,
                                                                const std::string& text,
                                                                int devices) {
  const isa::Generation chip = isa::loadGeneration(pathOf(device));
  const isa::Topology topology =
      text.empty() ? isa::Topology::fitting(devices, chip) : isa::Topology::parse(text, chip);
  std::vector<std::pair<int, std::vector<int64_t>>> places;
  for (int number = 0; number < std::min(devices, topology.chips()); ++number) {
    const Index place = topology.coordinatesOf(number);
    places.emplace_back(topology.sliceOf(number), std::vector(place.begin(), place.end()));
  }
  return places;
}

using Launches = std::vector<const driver::Launch*>;

/// As bytes, since a name in a kernel need not be valid UTF-8.
nb::bytes withoutGil(const std::function<std::string()>& render) {
  std::string text;
  {
    const nb::gil_scoped_release released;
    text = render();
  }
  return nb::bytes(text.data(), text.size());
}

nb::bytes page(const std::vector<std::pair<std::string, Launches>>& runs,
               const traces::SourceReader& read) {
  std::vector<driver::ViewedRun> viewed;
  viewed.reserve(runs.size());
  for (const auto& [label, launches] : runs) viewed.push_back({label, launches});
  return withoutGil([&] { return driver::pageOf(viewed, read); });
}

nb::bytes trace(const Launches& launches) {
  return withoutGil([&] { return driver::traceOf({.launches = launches}); });
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    constexpr const char* kClasses[] = {"InputError", "UnsupportedError", "CompileError",
                                        "KernelFault"};
    const nb::object type =
        nb::module_::import_("tpusim._errors").attr(kClasses[static_cast<size_t>(error.kind())]);
    const nb::object code = error.code().empty() ? nb::none() : nb::cast(error.code());
    // A message may quote a damaged file, or a path that is not UTF-8.
    const nb::object text = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    PyErr_SetObject(type.ptr(), type(text, code).ptr());
  }
}

}  // namespace
}  // namespace tpusim::python

NB_MODULE(_native, module) {  // NOLINT
  using namespace tpusim;
  using namespace tpusim::python;
  nb::set_leak_warnings(false);  // JAX's caches hold kernels until the process ends.
  nb::register_exception_translator(translate);

  module.def("describe_device", [](const nb::bytes& device) {
    const isa::Generation chip = isa::loadGeneration(pathOf(device));
    return std::tuple(chip.name, chip.jax_device_kind, chip.cores());
  });
  module.def("tpu_info", [](const nb::bytes& device) {
    return tpuInfoOf(isa::loadGeneration(pathOf(device)));
  });
  module.def("coordinates", coordinatesOf);
  module.def("check_topology", [](const std::string& topology, const nb::bytes& device) {
    isa::Topology::parse(topology, isa::loadGeneration(pathOf(device)));
  });

  nb::class_<sim::LaunchOptions>(module, "LaunchOptions")
      .def(nb::new_(&launchOptionsOf), nb::arg("mxu_numerics"), nb::arg("races"),
           nb::arg("uninitialized_memory"), nb::arg("max_cycles").none());

  nb::class_<sim::Backlog>(module, "Backlog")
      .def(nb::init())
      .def("copy", [](const sim::Backlog& self) { return self; })
      .def("is_empty", &sim::Backlog::empty)
      .def("require_empty", &sim::Backlog::requireEmpty)
      .def("results", [](sim::Backlog& self) { return self.results(); });

  nb::class_<driver::Launch>(module, "Launch")
      .def_static("joined",
                  [](const std::vector<driver::Launch>& launches) {
                    return driver::Launch::joined(launches);
                  })
      .def("json", [](const driver::Launch& self) { return traces::toJson(self.report()); })
      .def(
          "text", [](const driver::Launch& self) { return traces::toText(self.fullReport()); },
          WithoutGil())
      .def(
          "cycles_of",
          [](const driver::Launch& self, const std::string& cause) {
            return self.cyclesOf(isa::causeNamed(cause).value_or(isa::Cause::kKernel));
          },
          WithoutGil());

  module.def("page", page);
  module.def("trace", trace);
  module.def("write_file", [](const nb::bytes& path, const nb::bytes& contents) {
    writeFile(pathOf(path), {contents.c_str(), contents.size()});
  });

  nb::class_<Switch>(module, "Switch").def(nb::init()).def("set", [](Switch& self, bool on) {
    *self.is_set = on;
  });

  nb::class_<Kernel>(module, "Kernel")
      .def_prop_ro("steering", steeringOf)
      .def_prop_ro("name", [](const Kernel& self) { return self.compiled->program().name; })
      .def_prop_ro("is_independent",
                   [](const Kernel& self) { return self.compiled->isIndependent(); })
      .def("launch", launch, nb::arg("parts"), nb::arg("topology"), nb::arg("chips"),
           nb::arg("options"), nb::arg("stop"), nb::arg("backlog").none(), WithoutGil());
  module.def("compile", compile);
  bindPipeline(module);
}
