// The result of running a program over several meshes. docs/how-to/mpmd.md defines each figure.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "isa/error.h"

namespace tpusim::traces {

/// From `time_us` on, each chip of a mesh holds this much in HBM.
struct HbmSample {
  double time_us;
  int64_t bytes;
};

struct MeshReport {
  std::string name;
  int slice = 0;
  /// The numbers of the mesh's chips within their slice.
  std::vector<int> chips;
  /// The time that the mesh spent running fragments.
  double busy_us = 0;
  /// The share of the run that the mesh spent outside fragments.
  double bubble = 0;
  /// The most that one chip of the mesh holds in HBM.
  int64_t peak_hbm_bytes = 0;
  std::vector<HbmSample> hbm;
};

/// A kernel or a collective, as the first chip of its mesh saw it.
struct KernelSpan {
  std::string name;
  std::string location;
  double start_us;
  double end_us;
};

struct FragmentSpan {
  std::string mesh;
  /// Such as "stage1'#2": stage1, backward, microbatch 2.
  std::string name;
  /// -1 for a fragment that belongs to no microbatch.
  int microbatch = -1;
  bool backward = false;
  double start_us = 0;
  double end_us = 0;
  std::vector<KernelSpan> kernels;
};

struct TransferSpan {
  std::string source;
  std::string target;
  /// "ici" or "dcn".
  std::string network;
  /// The total over all chips.
  int64_t bytes = 0;
  double start_us = 0;
  double end_us = 0;
};

struct PipelineReport {
  std::string device;
  std::string schedule;
  double time_us = 0;
  /// The mean of the bubbles of the meshes that run anything.
  double bubble = 0;
  std::vector<MeshReport> meshes;
  /// The fragments of each mesh are in the order in which they ran.
  std::vector<FragmentSpan> fragments;
  std::vector<TransferSpan> transfers;
  std::vector<Warning> warnings;
};

}  // namespace tpusim::traces
