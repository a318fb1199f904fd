// The report of a pipeline for a person:
//
//     1F1B on 2 meshes of v5e: 52.10 us, bubble 35%
//
//       mesh  slice  chips  busy us  bubble   peak HBM  time ->
//       m0        0      1    33.80     35%   1.25 MiB  000111......aaaaa....bbbbb
//       m1        0      1    33.90     35%   1.00 MiB  ...000aaaaaa111bbbbbb.....
//
// In the picture a digit is a microbatch going forwards, a letter one going backwards (a is 0), #
// other work and a dot idle time: the bubble. Each route's transfers and the dearest kernels
// follow.
//
// And the same for a program, as JSON.
#pragma once

#include <span>

#include "traces/pipeline.h"
#include "traces/report.h"

namespace tpusim::traces {

std::string toText(const PipelineReport& report);
/// The whole document, with the reports of these launches.
std::string toJson(const PipelineReport& report, std::span<const Report> launches);

}  // namespace tpusim::traces
