#pragma once

#include <boost/container/small_vector.hpp>

#include <cstdint>
#include <memory>
#include <span>

namespace tpusim::sim {

/// A stretch of a core's run between two things that it sends. Epochs count from 1.
struct Timestamp {
  int core;
  uint32_t epoch;
};

/// What one core knows at one moment: for each core, the last of its epochs that has passed.
///
/// It lists only the cores that it has heard of, which in a ring of a large slice are few. Copies
/// of a clock share that list until one of them learns more, so sending a clock allocates nothing.
class VectorClock {
 public:
  /// The clock with which a core starts. It and its copies keep `bytes_in_use` up to date.
  VectorClock(int core, int64_t& bytes_in_use);

  Timestamp now() const { return now_; }
  void tick() { ++now_.epoch; }

  /// Zero if it has not heard of that core.
  uint32_t operator[](int core) const;
  bool knows(Timestamp moment) const { return moment.epoch <= (*this)[moment.core]; }
  bool knowsAllOf(const VectorClock& other) const;
  /// What it knows of the other cores, in the order of their numbers.
  std::span<const Timestamp> others() const {
    return {others_->entries.data(), others_->entries.size()};
  }

  /// The moments are of different cores, in the order of their numbers.
  void learn(std::span<const Timestamp> moments);
  void learn(const VectorClock& other);

 private:
  using Entries = boost::container::small_vector<Timestamp, 16>;
  struct Others {
    explicit Others(int64_t& bytes_in_use) : bytes_in_use(bytes_in_use) {}
    Others(const Others&) = delete;
    Others& operator=(const Others&) = delete;
    ~Others() { bytes_in_use -= bytes; }

    Entries entries;
    int64_t& bytes_in_use;
    int64_t bytes = 0;
  };

  /// Takes the later epoch of each core from `news`, which is sorted, and from `extra`.
  void merge(std::span<const Timestamp> news, Timestamp extra);

  Timestamp now_;
  std::shared_ptr<const Others> others_;
};

}  // namespace tpusim::sim
