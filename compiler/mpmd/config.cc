#include "compiler/mpmd/config.h"

#include <boost/json/serialize.hpp>
#include <boost/json/stream_parser.hpp>

#include <algorithm>

namespace tpusim::mpmd {
namespace {

namespace json = boost::json;

constexpr int64_t kFormatVersion = 1;
constexpr int64_t kLargestNumber = 1 << 20;

/// A value, and its path for messages.
struct Field {
  const json::value& value;
  std::string path;

  [[noreturn]] void expected(std::string_view what) const {
    badInput("{} must be {}, not {}", path, what, json::serialize(value).substr(0, 80));
  }

  std::string text() const {
    if (!value.is_string()) expected("a string");
    return std::string(value.get_string());
  }

  bool flag() const {
    if (!value.is_bool()) expected("true or false");
    return value.get_bool();
  }

  int number(int least) const {
    if (!value.is_int64() || value.get_int64() < least || value.get_int64() > kLargestNumber)
      expected(fmt::format("a whole number from {} to {}", least, kLargestNumber));
    return value.get_int64();
  }

  std::vector<Field> items() const {
    if (!value.is_array()) expected("a list");
    std::vector<Field> items;
    for (const json::value& item : value.get_array())
      items.push_back({item, fmt::format("{}[{}]", path, items.size())});
    return items;
  }

  std::vector<std::pair<std::string, Field>> members() const {
    if (!value.is_object()) expected("an object");
    std::vector<std::pair<std::string, Field>> members;
    for (const auto& member : value.get_object()) {
      const std::string key = member.key();
      members.emplace_back(key,
                           Field{member.value(), path + (path.ends_with(':') ? " " : ".") + key});
    }
    return members;
  }
};

/// "m0", "m0/1" or ["m0", 1].
std::string destinationOf(const Field& field) {
  if (!field.value.is_array()) return field.text();
  const std::vector<Field> parts = field.items();
  if (parts.size() != 2) field.expected("a mesh, or a list of a mesh and a stage");
  return parts[1].value.is_null() ? parts[0].text()
                                  : fmt::format("{}/{}", parts[0].text(), parts[1].number(0));
}

/// A null leaves that input or output to inference.
std::vector<std::string> indexedEntries(const Field& list) {
  std::vector<std::string> entries;
  for (size_t index = 0; const Field& item : list.items()) {
    if (!item.value.is_null()) entries.push_back(fmt::format("{}@{}", index, item.text()));
    ++index;
  }
  return entries;
}

MeshConfig readMesh(const std::string& name, const Field& field) {
  MeshConfig mesh{name};
  for (const auto& [axis, size] : field.members()) mesh.axes.emplace_back(axis, size.number(1));
  return mesh;
}

Placement readPlacement(const std::string& mesh, const Field& field) {
  Placement placement{mesh};
  for (const auto& [key, member] : field.members()) {
    if (key == "slice") {
      placement.slice = member.number(0);
    } else if (key == "chips") {
      for (const Field& chip : member.items()) placement.chips.push_back(chip.number(0));
    } else {
      badInput("{} is unknown. A placement has \"slice\" and \"chips\"", member.path);
    }
  }
  return placement;
}

/// The keys are those of Shardy's partitioning options. Shardy's other options tune steps that
/// tpusim does not have.
void readOptions(const Field& options, Config& config) {
  for (const auto& [key, field] : options.members()) {
    if (key == "mpmd_infer_transfers") {
      config.infers_transfers = field.flag();
    } else if (key == "mpmd_infer_cross_mesh_reductions") {
      config.infers_reductions = field.flag();
    } else if (key == "mpmd_pipeline_schedule") {
      config.schedule = field.text();
    } else {
      config.warnings.push_back(
          {"ignored-option", fmt::format("the option {} has no effect here", key), config.name});
    }
  }
}

void readMember(const std::string& key, const Field& field, Config& config) {
  if (key == "format") {
    if (field.number(0) != kFormatVersion) field.expected("1 for this version of tpusim");
  } else if (key == "meshes") {
    for (const auto& [name, mesh] : field.members()) config.meshes.push_back(readMesh(name, mesh));
  } else if (key == "placement") {
    for (const auto& [mesh, place] : field.members())
      config.placements.push_back(readPlacement(mesh, place));
  } else if (key == "assignment") {
    for (const auto& [name, mesh] : field.members())
      config.assignment.push_back(name + "@" + destinationOf(mesh));
  } else if (key == "input_meshes") {
    config.input_assignment = indexedEntries(field);
  } else if (key == "output_meshes") {
    config.output_assignment = indexedEntries(field);
  } else if (key == "constraints") {
    for (const Field& pair : field.items()) {
      const std::vector<Field> ends = pair.items();
      if (ends.size() != 2) pair.expected("a list of an input and an output");
      config.constraints.push_back(fmt::format("{}:{}", ends[0].number(0), ends[1].number(0)));
    }
  } else if (key == "schedule") {
    config.schedule = field.text();
  } else if (key == "options") {
    readOptions(field, config);
  } else {
    badInput(
        "{} is unknown. The keys are format, meshes, placement, assignment, input_meshes, "
        "output_meshes, constraints, schedule and options",
        field.path);
  }
}

}  // namespace

Config parseConfig(std::string_view text, const std::string& name) {
  json::error_code error;
  json::stream_parser parser({}, {.allow_comments = true, .allow_trailing_commas = true});
  const size_t taken = parser.write(text, error);
  if (!error) parser.finish(error);
  if (error) {
    badInput("{}:{}: this is not valid JSON: {}", name,
             1 + std::ranges::count(text.substr(0, taken), '\n'), error.message());
  }
  const json::value document = parser.release();
  Config config{name};
  for (const auto& [key, field] : Field{document, name + ":"}.members()) {
    if (!field.value.is_null()) readMember(key, field, config);
  }
  return config;
}

}  // namespace tpusim::mpmd
