// Prints the report of an MPMD pipeline as text or as JSON. The text starts like this:
//
//     1F1B on 2 meshes of v5e: 52.10 us, bubble 35%
//
//       mesh  slice  chips  busy us  bubble   peak HBM  time ->
//       m0        0      1    33.80     35%   1.25 MiB  000111......aaaaa....bbbbb
//       m1        0      1    33.90     35%   1.00 MiB  ...000aaaaaa111bbbbbb.....
//
// In the picture, a digit is the forward pass of that microbatch, and a letter is a backward pass
// (a is microbatch 0). `#` is other work, and a dot is idle time, which is called the bubble. After
// the picture come the transfers on each route and the slowest kernels.
//
// The JSON has the same figures, under the keys that docs/how-to/mpmd.md lists.
#pragma once

#include <span>

#include "traces/pipeline.h"
#include "traces/report.h"

namespace tpusim::traces {

std::string toText(const PipelineReport& report);
/// The whole document, with the reports of these launches.
std::string toJson(const PipelineReport& report, std::span<const Report> launches);

}  // namespace tpusim::traces
