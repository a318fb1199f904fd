// A report for a person:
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
// And the same for a program, as JSON.
#pragma once

#include <span>
#include <string>

#include "traces/report.h"

namespace tpusim::traces {

/// Every overhead must have its cycles.
std::string toText(const Report& report);

/// One object. An overhead that lacks its cycles has null.
std::string toJson(const Report& report);
std::string toJson(const std::vector<Advice>& advice);
/// The whole document for a run of several launches.
std::string toJson(std::span<const Report> reports);

/// The document for a run that ended in an error.
std::string toJson(const Error& error);

/// The version of the JSON of reports and of profiles.
constexpr int kSchema = 1;

/// A path need not be valid UTF-8, and the strings of JSON and of protobuf have to be.
std::string validUtf8(const std::string& text);
/// Such as "1.50 GiB".
std::string sizeText(int64_t bytes);
/// Such as "1,234,567".
std::string withCommas(int64_t number);

}  // namespace tpusim::traces
