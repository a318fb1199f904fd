// `tpusim._native`: the runtime, for the Python package alone.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "isa/device_file.h"
#include "isa/files.h"
#include "python/native/binding.h"
#include "runtime/views.h"

namespace tpusim::python {
namespace {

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
          {"int4_ops_per_second", std::llround(chip.peakOps(kS4))},
          {"sparse_core.num_cores", chip.sparse_core.count},
          {"sparse_core.num_subcores", chip.sparse_core.subcores},
          {"sparse_core.num_lanes", chip.sparse_core.lanes},
          {"sparse_core.vmem_capacity_bytes", chip.sparse_core.vmem_bytes},
          {"sparse_core.dma_granule_size_bytes", chip.sparse_core.granule_bytes}};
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

using Launches = std::vector<const runtime::Launch*>;

nb::bytes page(const std::vector<std::pair<std::string, Launches>>& runs,
               const traces::SourceReader& read) {
  std::vector<runtime::ViewedRun> viewed;
  viewed.reserve(runs.size());
  for (const auto& [label, launches] : runs) viewed.push_back({label, launches});
  return withoutGil([&] { return runtime::pageOf(viewed, read); });
}

nb::bytes trace(const Launches& launches) {
  return withoutGil([&] { return runtime::traceOf({.launches = launches}); });
}

/// A field of an error as a Python string, or None if it is empty. Invalid UTF-8 is replaced,
/// because an error may quote a damaged file or an odd path.
nb::object textOf(const std::string& field) {
  if (field.empty()) return nb::none();
  return nb::bytes(field.data(), field.size()).attr("decode")("utf-8", "replace");
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    constexpr const char* kClasses[] = {"InputError", "UnsupportedError", "CompileError",
                                        "KernelFault"};
    const nb::object type =
        nb::module_::import_("tpusim._errors").attr(kClasses[static_cast<size_t>(error.kind())]);
    const ErrorFields& fields = error.fields();
    PyErr_SetObject(type.ptr(),
                    type(textOf(error.what()), textOf(fields.code), textOf(fields.location),
                         textOf(fields.operation), textOf(fields.remedy))
                        .ptr());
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

  module.def("what_ifs", [](const nb::bytes& device) {
    std::vector<std::tuple<std::string, double, double, std::string>> all;
    for (const auto& [key, usual, changed, text] : isa::whatIfsOf(pathOf(device)))
      all.emplace_back(key, usual, changed, text);
    return all;
  });
  module.def("page", page);
  module.def("trace", trace);
  module.def("write_file", [](const nb::bytes& path, const nb::bytes& contents) {
    writeFile(pathOf(path), {contents.c_str(), contents.size()});
  });

  bindSession(module);
  bindProgram(module);
}
