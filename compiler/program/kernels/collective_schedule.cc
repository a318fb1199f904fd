#include "compiler/program/kernels/collective_schedule.h"

namespace tpusim::program {
namespace {

using Action = CollectiveSchedule::Action;
using enum CollectiveSchedule::Action;

/// Up to this size of result, an all-gather's time is set by its number of rounds, so it sends
/// directly.
constexpr int64_t kMostDirectBytes = 1 << 20;
constexpr int64_t kMostColumns = 512;

struct Box {
  Sizes start;
  Sizes size;
};

struct Row {
  /// When the action would happen if all bytes moved at one rate. Sorting by it interleaves the
  /// lanes in the same way on every device.
  int64_t time;
  Action action;
  int64_t peer = 0;
  int64_t semaphore = 0;
  int64_t bytes = 0;
  Sizes source;
  Box target;
};

/// A chip's slice, and then its place there.
Sizes placeOf(const isa::Topology& topology, int chip) {
  const Index within = topology.coordinatesOf(chip);
  return joined({topology.sliceOf(chip), ArrayRef(within.data(), within.size())});
}

/// The size of a group along each axis of the topology, the major axis first, paired with that
/// axis. A group that is not a box becomes a single ring.
SmallVector<std::pair<int64_t, int>> axesOfGroup(ArrayRef<Sizes> places) {
  const int64_t members = std::ssize(places);
  SmallVector<std::pair<int64_t, int>> ring{{members, -1}};
  SmallVector<std::pair<int64_t, int>> axes;
  for (int64_t stride = 1; stride < members;) {
    const auto axis =
        static_cast<int>(llvm::mismatch(places[stride], places[0]).first - places[stride].begin());
    if (axis == std::ssize(places[0])) return ring;
    int64_t size = 2;
    while (size * stride < members && places[size * stride][axis] != places[0][axis]) ++size;
    for (int64_t member = 0; member < members; ++member) {
      if (members % (size * stride) != 0 ||
          places[member][axis] != places[member / stride % size * stride][axis])
        return ring;
    }
    axes.insert(axes.begin(), {size, axis});
    stride *= size;
  }
  return axes;
}

class DeviceScheduler {
 public:
  /// The device is `group[member]`. `crosses_dcn` is by axis of the group.
  DeviceScheduler(const CollectiveSchedule& shapes, int bits, ArrayRef<int64_t> group,
                  int64_t member, ArrayRef<bool> crosses_dcn)
      : whole_(shapes.whole),
        rank_(std::ssize(whole_) - 2),
        bits_(bits),
        group_(group),
        member_(member) {
    const Sizes strides = stridesOf(ArrayRef(whole_).take_front(rank_));
    for (int64_t axis = 0; axis < rank_; ++axis) {
      here_.push_back(member / strides[axis] % whole_[axis]);
      strides_.push_back(strides[axis]);
      (crosses_dcn[axis] ? over_dcn_ : over_ici_).push_back(axis);
    }
  }

  std::vector<Row> rows;
  int semaphores = 1;

  void allGather(bool is_small) {
    const int64_t landed = semaphores++;
    copy(0, kCopyIn, self(), landed, Sizes(whole_.size(), 0), ownPiece());
    wait(0, landed, bytesOf(ownPiece()));
    if (is_small) {
      gatherDirectly();
    } else {
      runLanes(false, true);
    }
  }

  void reduceScatter() {
    runLanes(true, false);
    const int64_t landed = semaphores++;
    copy(kAtEnd, kCopyOut, self(), landed, ownPiece().start,
         {Sizes(whole_.size(), 0), ownPiece().size});
    wait(kAtEnd, landed, bytesOf(ownPiece()));
  }

  void allReduce() { runLanes(true, true); }

  /// Each device sends to its next neighbour first, so that no device receives from all the others
  /// at once.
  void allToAll() {
    const int64_t landed = semaphores++;
    for (int64_t step = 1; step <= std::ssize(group_); ++step) {
      const int64_t other = (member_ + step) % std::ssize(group_);
      Sizes source(whole_.size(), 0);
      for (int64_t axis = 0; axis < rank_; ++axis)
        source[axis] = other / strides_[axis] % whole_[axis];
      copy(0, kCopyIn, group_[other], landed, source, ownPiece());
    }
    wait(0, landed, std::ssize(group_) * bytesOf(ownPiece()));
  }

  void permute(ArrayRef<int64_t> targets, bool receives) {
    const int64_t landed = semaphores++;
    for (const int64_t target : targets)
      copy(0, kCopyIn, target, landed, ownPiece().start, ownPiece());
    if (receives) wait(0, landed, bytesOf(ownPiece()));
  }

  void finish() {
    wait(kAtEnd, CollectiveSchedule::kSentSemaphore, sent_);
    llvm::stable_sort(rows, [](const Row& a, const Row& b) { return a.time < b.time; });
  }

 private:
  static constexpr int64_t kAtEnd = INT64_MAX;

  int64_t self() const { return group_[member_]; }
  int64_t bytesOf(const Box& box) const { return ceilDiv(countOf(box.size) * bits_, 8); }
  Box ownPiece() const {
    return {joined({here_, {0, 0}}), joined({Sizes(rank_, 1), ArrayRef(whole_).take_back(2)})};
  }
  int64_t around(int64_t axis, int64_t steps) const {
    return llvm::mod(here_[axis] + steps, whole_[axis]);
  }
  int64_t peerAt(int64_t axis, int64_t steps) const {
    return group_[member_ + (around(axis, steps) - here_[axis]) * strides_[axis]];
  }

  void copy(int64_t time, Action action, int64_t peer, int64_t semaphore, const Sizes& source,
            const Box& target) {
    rows.push_back({time, action, peer, semaphore, 0, source, target});
    sent_ += bytesOf(target);
  }

  /// Adds a wait. Its amount is a signed 32-bit number, so a larger one takes several.
  void wait(int64_t time, int64_t semaphore, int64_t bytes) {
    for (; bytes > 0; bytes -= INT32_MAX)
      rows.push_back({time, kWait, 0, semaphore, std::min<int64_t>(bytes, INT32_MAX)});
  }

  void gatherDirectly() {
    Box held = ownPiece();
    for (const int64_t axis : joined({over_dcn_, over_ici_})) {
      const int64_t landed = semaphores++;
      for (int64_t step = 1; step < whole_[axis]; ++step)
        copy(0, kPass, peerAt(axis, step), landed, held.start, held);
      wait(0, landed, (whole_[axis] - 1) * bytesOf(held));
      held.start[axis] = 0;
      held.size[axis] = whole_[axis];
    }
  }

  void runLanes(bool reduces, bool gathers) {
    const int64_t all_rows = whole_[rank_];
    const int64_t lanes = std::min(2 * std::max<int64_t>(std::ssize(over_ici_), 1), all_rows);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Sizes order = over_ici_;
      std::rotate(order.begin(), order.begin() + lane / 2, order.end());
      order.append(over_dcn_);
      Box held = reduces ? Box{Sizes(whole_.size(), 0), whole_} : ownPiece();
      held.start[rank_] = all_rows * lane / lanes;
      held.size[rank_] = all_rows * (lane + 1) / lanes - held.start[rank_];
      int64_t time = 0;
      const int64_t direction = lane % 2 == 0 ? 1 : -1;
      for (int64_t phase = 0; reduces && phase < rank_; ++phase)
        reduceAlong(order[phase], phase, direction, held, time);
      for (int64_t phase = rank_; gathers && phase-- > 0;)
        gatherAlong(order[phase], direction, held, time);
    }
  }

  /// A ring reduce-scatter along one axis. Each piece starts at the device after its owner, and
  /// each device adds its share as the piece passes. Every phase has its own part of `landing`,
  /// because a neighbour may be one phase ahead.
  void reduceAlong(int64_t axis, int64_t phase, int64_t direction, Box& held, int64_t& time) {
    const int64_t landed = semaphores++;
    held.size[axis] = 1;
    const auto inLanding = [&](Box box) {
      box.start[0] += phase * whole_[0];
      return box;
    };
    held.start[axis] = around(axis, -direction);
    for (int64_t round = 1; round < whole_[axis]; ++round) {
      copy(time, kSendPartial, peerAt(axis, direction), landed, held.start, inLanding(held));
      wait(time += bytesOf(held), landed, bytesOf(held));
      held.start[axis] = around(axis, -direction * (round + 1));
      rows.push_back(
          {.time = time, .action = kCombine, .source = inLanding(held).start, .target = held});
    }
  }

  void gatherAlong(int64_t axis, int64_t direction, Box& held, int64_t& time) {
    const int64_t landed = semaphores++;
    for (int64_t round = 0; round + 1 < whole_[axis]; ++round) {
      held.start[axis] = around(axis, -direction * round);
      copy(time, kPass, peerAt(axis, direction), landed, held.start, held);
      wait(time += bytesOf(held), landed, bytesOf(held));
    }
    held.start[axis] = 0;
    held.size[axis] = whole_[axis];
  }

  Sizes whole_;
  int64_t rank_;
  int bits_;
  ArrayRef<int64_t> group_;
  int64_t member_;
  /// By axis of the group: the device's index, and the members from one index to the next.
  Sizes here_;
  Sizes strides_;
  Sizes over_ici_;
  Sizes over_dcn_;
  int64_t sent_ = 0;
};

/// Adds a handshake at the start, so that no device writes into one that is still running its
/// previous kernel. Each device greets only its own peers.
void addGreetings(std::vector<std::vector<Row>>& by_device, const isa::Topology& topology,
                  ArrayRef<int32_t> chips) {
  std::vector<std::vector<Row>> greetings(by_device.size());
  Sizes awaited;
  for (const auto [device, rows] : llvm::enumerate(by_device)) {
    llvm::DenseSet<int64_t> peers;
    for (const Row& row : rows) {
      if (row.action != kWait && row.action != kCombine && std::cmp_not_equal(row.peer, device) &&
          peers.insert(row.peer).second)
        greetings[row.peer].push_back({0, kGreet, static_cast<int64_t>(device)});
    }
    awaited.push_back(peers.size());
  }
  for (const auto [rows, own, count, chip] : llvm::zip(by_device, greetings, awaited, chips)) {
    llvm::stable_sort(own, [&](const Row& a, const Row& b) {
      return topology.offsetBetween(chip, chips[a.peer]) <
             topology.offsetBetween(chip, chips[b.peer]);
    });
    own.push_back({.action = kAwait, .bytes = count});
    rows.insert(rows.begin(), own.begin(), own.end());
  }
}

/// The smallest box of chips such that every translation of it does the same with the same
/// neighbours. Device i must be chip i.
Sizes cellOf(ArrayRef<std::vector<Row>> by_device, const isa::Topology& topology) {
  const auto doesTheSame = [&](int chip, int other) {
    return llvm::equal(by_device[chip], by_device[other], [&](const Row& a, const Row& b) {
      const bool is_local = a.action == kWait || a.action == kAwait || a.action == kCombine;
      return std::tie(a.action, a.semaphore, a.bytes, a.target.size) ==
                 std::tie(b.action, b.semaphore, b.bytes, b.target.size) &&
             (is_local || topology.offsetBetween(chip, static_cast<int>(a.peer)) ==
                              topology.offsetBetween(other, static_cast<int>(b.peer)));
    });
  };
  Sizes cell(topology.shape().begin(), topology.shape().end());
  const Sizes strides = stridesOf(cell);
  for (const auto [side, stride] : llvm::zip(cell, strides)) {
    const auto repeatsAfter = [&](int64_t period) {
      return side % period == 0 && llvm::all_of(llvm::seq(topology.chips()), [&](int chip) {
               return chip / stride % side < period ||
                      doesTheSame(chip, static_cast<int>(chip - period * stride));
             });
    };
    side = *llvm::find_if(llvm::seq_inclusive<int64_t>(1, side), repeatsAfter);
  }
  return countOf(cell) < topology.chips() ? cell : Sizes();
}

mlir::DenseIntElementsAttr tableOf(ArrayRef<std::vector<Row>> by_device, int64_t width,
                                   mlir::MLIRContext* context) {
  const int64_t rows = std::ssize(*llvm::max_element(
      by_device, [](const auto& a, const auto& b) { return a.size() < b.size(); }));
  std::vector<int32_t> words;
  for (const std::vector<Row>& own : by_device) {
    const size_t end = words.size() + rows * width;
    for (const Row& row : own) {
      llvm::append_range(words, joined({{row.action, row.peer, row.semaphore, row.bytes},
                                        row.source,
                                        row.target.start,
                                        row.target.size}));
      words.resize(roundUp(std::ssize(words), width));
    }
    words.resize(end);  // Waits for nothing.
  }
  return mlir::DenseIntElementsAttr::get(RankedTensorType::get({std::ssize(by_device), rows, width},
                                                               mlir::IntegerType::get(context, 32)),
                                         words);
}

}  // namespace

CollectiveSchedule scheduleOf(CollectiveOp collective, const isa::Topology& topology,
                              ArrayRef<int32_t> chips) {
  const Collective kind = collective.getKind();
  const Sizes devices(collective.getGroups().getValues<int64_t>());
  if (devices.empty() || collective.getGroups().getType().getRank() != 2 ||
      llvm::any_of(devices,
                   [&](int64_t device) { return device < 0 || device >= std::ssize(chips); }))
    failAt(collective, ErrorKind::kInput, "its groups must be rows of devices of the mesh");
  const int64_t members = collective.getGroups().getType().getDimSize(1);
  const auto places = llvm::map_to_vector(
      devices, [&](int64_t device) { return placeOf(topology, chips[device]); });

  CollectiveSchedule schedule;
  for (const auto [number, place] : llvm::enumerate(places)) {
    for (const auto [axis, own, first] : llvm::enumerate(place, places[number / members * members]))
      schedule.links |= own != first ? int64_t{1} << axis : 0;
  }
  SmallVector<bool> crosses_dcn;
  for (const auto [size, axis] : kind == Collective::Permute
                                     ? SmallVector<std::pair<int64_t, int>>()
                                     : axesOfGroup(ArrayRef(places).take_front(members))) {
    schedule.whole.push_back(size);
    crosses_dcn.push_back(axis == 0);
  }
  const int64_t rank = std::ssize(schedule.whole);
  const int64_t piece =
      std::max(countOf(collective), countOf(collective.getInput())) / countOf(schedule.whole);
  const int64_t columns = std::gcd(piece, kMostColumns);
  schedule.own = joined(
      {kind == Collective::AllToAll ? schedule.whole : Sizes(rank, 1), {piece / columns, columns}});
  schedule.whole.append({piece / columns, columns});
  schedule.landing = schedule.whole;
  schedule.landing[0] *= rank;

  const int bits = storedBitsOf(elementOf(collective));
  std::vector<std::vector<Row>> by_device(chips.size());
  const auto add = [&](ArrayRef<int64_t> group, int64_t member,
                       llvm::function_ref<void(DeviceScheduler&)> fill) {
    DeviceScheduler scheduler(schedule, bits, group, member, crosses_dcn);
    fill(scheduler);
    scheduler.finish();
    schedule.semaphores = scheduler.semaphores;
    by_device[group[member]] = std::move(scheduler.rows);
  };
  if (kind == Collective::Permute) {
    std::vector<Sizes> targets(chips.size());
    llvm::BitVector receives(chips.size());
    for (size_t pair = 0; pair + 1 < devices.size(); pair += 2) {
      targets[devices[pair]].push_back(devices[pair + 1]);
      receives.set(devices[pair + 1]);
    }
    for (const int64_t device : sequence(0, std::ssize(chips)))
      add(device, 0, [&](DeviceScheduler& own) { own.permute(targets[device], receives[device]); });
  }
  for (int64_t number = 0; kind != Collective::Permute && number < std::ssize(devices); ++number) {
    add(ArrayRef(devices).slice(number / members * members, members), number % members,
        [&](DeviceScheduler& own) {
          if (kind == Collective::AllGather) own.allGather(bytesOf(collective) <= kMostDirectBytes);
          if (kind == Collective::ReduceScatter) own.reduceScatter();
          if (kind == Collective::AllReduce) own.allReduce();
          if (kind == Collective::AllToAll) own.allToAll();
        });
  }
  addGreetings(by_device, topology, chips);
  if (topology.slices() == 1 && llvm::equal(chips, llvm::seq(topology.chips())))
    schedule.cell = cellOf(by_device, topology);
  schedule.table = tableOf(by_device, schedule.width(), collective.getContext());
  return schedule;
}

}  // namespace tpusim::program
