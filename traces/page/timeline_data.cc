// The data of a timeline for a page. It stays folded, and the viewer unfolds only the part that is
// on screen.
#include "isa/listing.h"
#include "traces/page/data.h"
#include "traces/timeline/work.h"
#include "traces/timeline/writer.h"

namespace tpusim::traces {
namespace {

namespace json = boost::json;

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

json::object with(const Origin& origin, json::object data) {
  data["cause"] = isa::nameOf(origin.cause);
  data["line"] = origin.line;
  data["hidden"] = origin.hidden;
  return data;
}

json::array itemsData(const Sequence& items) {
  json::array pairs;
  for (const Item& item : items) pairs.insert(pairs.end(), {item.node, item.count});
  return pairs;
}

json::object nodeData(const Timeline& timeline, const Node& node) {
  json::object data = std::visit(
      Overloaded{
          [](Idle) { return json::object{{"type", "idle"}}; },
          [&](const BlockRun& run) {
            const bool starts_step = timeline.blocks[timeline.issued[run.issued].block].starts_step;
            return json::object{{"type", "block"},
                                {"timing", run.issued},
                                {"behind_copy", run.behind_copy},
                                {"steps", starts_step ? 1 : 0}};
          },
          [](const Wait& wait) {
            return with(wait.origin, {{"type", "wait"}, {"what", wait.what}});
          },
          [](const Movement& copy) {
            return with(copy.origin, {{"type", "copy"},
                                      {"what", copy.what},
                                      {"bytes", copy.bytes},
                                      {"lead", copy.lead}});
          },
          [](const Summary& summary) {
            return json::object{
                {"type", "summary"}, {"loads", loadsData(summary.loads)}, {"steps", summary.steps}};
          },
          [](const Sequence& items) {
            return json::object{{"type", "sequence"}, {"items", itemsData(items)}};
          }},
      node.content);
  data["cycles"] = node.cycles;
  return data;
}

/// The listings of the blocks that ran. The properties that instructions share are written once, as
/// a *kind*.
class Listings {
 public:
  explicit Listings(const Timeline& timeline) : timeline_(timeline) {}

  json::object timingData(const IssuedBlock& issued) {
    const auto column = [&](auto IssuedBundle::* member) {
      json::array values;
      for (const IssuedBundle& bundle : issued.bundles) values.push_back(int64_t{bundle.*member});
      return values;
    };
    return {{"listing", blocks_(issued.block)},
            {"stalls", column(&IssuedBundle::stall)},
            {"reasons", column(&IssuedBundle::reason)},
            {"owners", column(&IssuedBundle::owner)},
            {"beside_mxu", column(&IssuedBundle::beside_mxu)}};
  }

  void addTo(json::object& data) {
    json::array listings;
    for (const uint32_t block : blocks_.take()) listings.push_back(listingData(block));
    data["listings"] = std::move(listings);
    json::array& kinds = data["kinds"].emplace_array();
    for (const auto& [origin, site, uses] : kinds_.take()) {
      json::array rows;
      for (const Use& use : uses) {
        rows.push_back({{"row", keyOf(use.row)},
                        {"lane", use.unit ? json::value(*use.unit) : json::value()},
                        {"cycles", use.cycles}});
      }
      kinds.push_back(
          with(origin, {{"what", timeline_.program->sites[site].what}, {"uses", std::move(rows)}}));
    }
  }

 private:
  json::object listingData(uint32_t block) {
    json::array text;
    json::array kinds;
    json::array sizes;
    for (const Bundle& bundle : timeline_.blocks[block].bundles) {
      sizes.push_back(bundle.size());
      for (const isa::Instruction* instruction : bundle) {
        const auto uses = usesOf(*timeline_.chip, *instruction);
        text.emplace_back(isa::printInstruction(*timeline_.program, *instruction));
        kinds.push_back(kinds_({timeline_.originOf(block, *instruction),
                                instruction->site,
                                {uses.begin(), uses.end()}}));
      }
    }
    return {{"block", block},
            {"text", std::move(text)},
            {"kinds", std::move(kinds)},
            {"sizes", std::move(sizes)}};
  }

  const Timeline& timeline_;
  Numbering<uint32_t> blocks_;
  Numbering<std::tuple<Origin, uint32_t, std::vector<Use>>> kinds_;
};

}  // namespace

json::array loadsData(const Loads& loads) {
  json::array data;
  for (const auto& [key, cycles] : loads)
    data.push_back(with(key.second, {{"row", keyOf(key.first)}, {"cycles", cycles}}));
  return data;
}

json::object timelineData(const Timeline& timeline) {
  json::object rows;
  for (const Row row : all<Row>())
    rows[keyOf(row)] = {{"label", labelOf(row)}, {"lanes", lanesOf(*timeline.chip, row)}};
  Listings listings(timeline);
  json::array timings;
  for (const IssuedBlock& issued : timeline.issued) timings.push_back(listings.timingData(issued));
  json::array nodes;
  for (const Node& node : timeline.nodes) nodes.push_back(nodeData(timeline, node));
  json::array tracks;
  for (const Track& track : timeline.tracks) {
    tracks.push_back({{"name", track.name},
                      {"chip", track.chip},
                      {"is_core", track.is_core},
                      {"items", itemsData(track.items)}});
  }
  json::object data{
      {"rows", std::move(rows)},       {"phrases", json::value_from(timeline.phrases)},
      {"timings", std::move(timings)}, {"nodes", std::move(nodes)},
      {"tracks", std::move(tracks)},   {"slowest_core", timeline.slowest_core}};
  listings.addTo(data);
  return data;
}

}  // namespace tpusim::traces
