// The commands that describe devices. Their tables are Markdown, with a column for each device.
#pragma once

#include <string>
#include <vector>

#include "tools/run_kernel/options.h"

namespace tpusim::cli {

/// The device that was named, or every built-in generation if `device` is empty.
std::vector<std::string> devicesFor(const std::string& device);

/// `--list-devices`.
std::string deviceTable(const std::vector<std::string>& devices);
std::string deviceJson(const std::vector<std::string>& devices);

/// `--compat-costs`.
std::string compatCosts(const std::vector<std::string>& devices);

/// `--layout-costs`.
std::string layoutCosts(const std::vector<std::string>& devices);
/// `--draw` and `--convert-to`, which are for one device.
std::string drawLayouts(const Options& options);

/// The first row is the heading.
std::string markdownTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace tpusim::cli
