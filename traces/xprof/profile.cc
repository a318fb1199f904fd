// Writes a profile as XProf would have recorded it. All the chips of a program do the same work, so
// the file has only one.
#include <xplane.pb.h>

#include <boost/algorithm/string/replace.hpp>

#include <filesystem>

#include "isa/files.h"
#include "traces/render.h"
#include "traces/views.h"

namespace tpusim::traces {
namespace {

/// XProf groups operations by their program, and takes 0 for none.
constexpr uint64_t kProgram = 1;

int64_t picoseconds(double us) { return std::llround(1e6 * us); }

/// The operation's category in XLA's terms, which XProf groups by.
std::string categoryOf(const ProfiledOperation& operation) {
  if (operation.kind == "collective") return boost::replace_all_copy(operation.name, "_", "-");
  if (operation.kind == "kernel") return "custom-call";
  return operation.kind == "other" ? "loop fusion" : "convolution fusion";
}

class PlaneWriter {
 public:
  PlaneWriter(const Profile& profile, xprof::Plane& plane) : profile_(profile), plane_(plane) {}

  void write() {
    plane_.set_name("/device:TPU:0");
    addStat(plane_, "device_type_string")
        .set_text(validUtf8(fmt::format("TPU {} (simulated)", profile_.device)));
    addStat(plane_, "peak_teraflops_per_second")
        .set_real(profile_.peak_flops_per_us / profile_.chips / 1e6);
    addStat(plane_, "peak_hbm_bw_gigabytes_per_second")
        .set_real(profile_.peak_hbm_bytes_per_us / 1e3);
    for (const ProfiledOperation& operation : profile_.operations) describe(operation);

    xprof::EventKind& step = newKind(fmt::format("step({})", kProgram));
    addEvent(newLine("XLA Modules"), step.id(), 0, profile_.spans_end_us);
    xprof::Line& operations = newLine("XLA Ops");
    xprof::Line& overlapped = newLine("Async XLA Ops");
    // As in a real profile, the core's line shows a collective only for as long as the core waits
    // for it.
    for (const ProfileSpan& span : profile_.spans) {
      const auto kind = static_cast<int64_t>(span.operation + 1);
      const ProfiledOperation& operation = profile_.operations[span.operation];
      if (operation.kind == "collective" || operation.on_sparse_cores)
        addEvent(overlapped, kind, span.start_us, span.end_us);
      if (span.own_us > 0) addEvent(operations, kind, span.end_us - span.own_us, span.end_us);
    }
    std::sort(operations.mutable_events()->pointer_begin(),
              operations.mutable_events()->pointer_end(),
              [](const xprof::Event* a, const xprof::Event* b) {
                return a->offset_ps() < b->offset_ps();
              });
  }

 private:
  xprof::Stat& addStat(auto& owner, const std::string& name) {
    const auto [entry, is_new] = stat_numbers_.try_emplace(name, std::ssize(stat_numbers_) + 1);
    if (is_new) {
      xprof::StatName& named = (*plane_.mutable_stat_names())[entry->second];
      named.set_id(entry->second);
      named.set_name(name);
    }
    xprof::Stat& stat = *owner.add_stats();
    stat.set_name(entry->second);
    return stat;
  }

  /// Adds a kind of event. Kinds are numbered from 1.
  xprof::EventKind& newKind(const std::string& name) {
    const int64_t id = plane_.event_kinds_size() + 1;
    xprof::EventKind& kind = (*plane_.mutable_event_kinds())[id];
    kind.set_id(id);
    kind.set_name(validUtf8(name));
    return kind;
  }

  xprof::Line& newLine(const std::string& name) {
    xprof::Line& line = *plane_.add_lines();
    line.set_id(plane_.lines_size());
    line.set_name(name);
    return line;
  }

  void describe(const ProfiledOperation& operation) {
    xprof::EventKind& kind =
        newKind(fmt::format("{}.{}", operation.name, plane_.event_kinds_size() + 1));
    const int64_t calls = operation.calls * profile_.chips;
    kind.set_display_name(kind.name());
    addStat(kind, "program_id").set_count(kProgram);
    addStat(kind, "symbol_id").set_count(kind.id());
    addStat(kind, "hlo_category").set_text(categoryOf(operation));
    addStat(kind, "flops").set_count(operation.flops / calls);
    addStat(kind, "model_flops").set_count(operation.flops / calls);
    addStat(kind, "bytes_accessed").set_count(operation.hbm_bytes / calls);
    addStat(kind, "tf_op")
        .set_text(validUtf8(fmt::format("{}{}{}:", operation.scope,
                                        operation.scope.empty() ? "" : "/", operation.name)));
    addStat(kind, "source").set_text(validUtf8(operation.location));
  }

  static void addEvent(xprof::Line& line, int64_t kind, double start_us, double end_us) {
    xprof::Event& event = *line.add_events();
    event.set_kind(kind);
    event.set_offset_ps(picoseconds(start_us));
    event.set_duration_ps(picoseconds(end_us) - picoseconds(start_us));
  }

  const Profile& profile_;
  xprof::Plane& plane_;
  std::map<std::string, int64_t> stat_numbers_;
};

}  // namespace

std::string saveForXprof(const Profile& profile, const std::string& folder) {
  xprof::Space space;
  space.add_hosts("tpusim");
  PlaneWriter(profile, *space.add_planes()).write();
  // Each folder there is one run in XProf's list, so a new one leaves the earlier ones alone.
  const std::filesystem::path runs = std::filesystem::path(folder) / "plugins" / "profile";
  for (int number = 1;; ++number) {
    const std::filesystem::path run = runs / fmt::format("tpusim_{}", number);
    std::error_code error;
    if (std::filesystem::create_directories(run, error)) {
      const std::string path = run / "tpusim.xplane.pb";
      writeFile(path, space.SerializeAsString());
      return path;
    }
    if (error) badInput("cannot make the folder {}: {}", run.string(), error.message());
  }
}

}  // namespace tpusim::traces
