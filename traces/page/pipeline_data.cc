// The data of an MPMD pipeline for a page.
#include "traces/page/data.h"

namespace tpusim::traces {
namespace {

namespace json = boost::json;

template <typename T>
json::array arrayOf(const std::vector<T>& items, json::object (*data_of)(const T&)) {
  json::array data;
  for (const T& item : items) data.push_back(data_of(item));
  return data;
}

json::object sampleData(const HbmSample& sample) {
  return {{"time_us", sample.time_us}, {"bytes", sample.bytes}};
}

json::object meshData(const MeshReport& mesh) {
  return {{"name", mesh.name},
          {"slice", mesh.slice},
          {"chips", json::value_from(mesh.chips)},
          {"busy_us", mesh.busy_us},
          {"bubble", mesh.bubble},
          {"peak_hbm_bytes", mesh.peak_hbm_bytes},
          {"hbm", arrayOf(mesh.hbm, sampleData)}};
}

json::object kernelData(const KernelSpan& kernel) {
  return {{"name", kernel.name},
          {"location", kernel.location},
          {"start_us", kernel.start_us},
          {"end_us", kernel.end_us}};
}

json::object fragmentData(const FragmentSpan& fragment) {
  return {{"mesh", fragment.mesh},
          {"name", fragment.name},
          {"microbatch", fragment.microbatch},
          {"backward", fragment.backward},
          {"start_us", fragment.start_us},
          {"end_us", fragment.end_us},
          {"kernels", arrayOf(fragment.kernels, kernelData)}};
}

json::object transferData(const TransferSpan& transfer) {
  return {{"source", transfer.source},     {"target", transfer.target},
          {"network", transfer.network},   {"bytes", transfer.bytes},
          {"start_us", transfer.start_us}, {"end_us", transfer.end_us}};
}

json::object warningData(const Warning& warning) {
  return {{"code", warning.code}, {"message", warning.message}, {"location", warning.location}};
}

}  // namespace

json::object pipelineData(const PipelineReport& report) {
  return {{"device", report.device},
          {"schedule", report.schedule},
          {"time_us", report.time_us},
          {"bubble", report.bubble},
          {"meshes", arrayOf(report.meshes, meshData)},
          {"fragments", arrayOf(report.fragments, fragmentData)},
          {"transfers", arrayOf(report.transfers, transferData)},
          {"warnings", arrayOf(report.warnings, warningData)}};
}

}  // namespace tpusim::traces
