// Prints a report as text or as JSON. The text starts like this:
//
//     matmul on v5e: 14.61 us, 21,916 cycles, bound by mxu
//
//       mxu     ###############.....  75%        overhead   instructions  cycles
//       vpu     ##..................  11%        relayout          2,048      96
//       ...
//
// The first line is the verdict. Each bar is the share of the launch in which that unit was busy.
// An overhead's cycles are what the launch would save if those instructions were free, which is
// often far less than their number, because they hide behind other work.
//
// The JSON has the same figures, under the keys that docs/reference/reports.md lists.
#pragma once

#include <span>
#include <string>

#include "traces/report.h"

namespace tpusim::traces {

/// The cycles of every overhead must have been computed.
std::string toText(const Report& report);

/// One JSON object. The cycles of an overhead are null if they have not been computed.
std::string toJson(const Report& report);
std::string toJson(const std::vector<Advice>& advice);
/// The whole document for a run of several launches.
std::string toJson(std::span<const Report> reports);

/// The document for a run that ended in an error.
std::string toJson(const Error& error);

/// The version of the JSON of reports and of profiles.
constexpr int kSchema = 1;

/// Replaces the bytes that are not valid UTF-8. A path may have such bytes, and the strings of JSON
/// and protobuf may not.
std::string validUtf8(const std::string& text);
/// Such as "1.50 GiB".
std::string sizeText(int64_t bytes);
/// Such as "1,234,567".
std::string withCommas(int64_t number);

}  // namespace tpusim::traces
