#include "sim/persistent_state.h"

#include "isa/error.h"

namespace tpusim::sim {
namespace {

/// The amount that messages in flight will still add to each semaphore.
std::map<std::pair<int, CoreId>, int64_t> expectedFrom(const std::vector<Message>& messages) {
  std::map<std::pair<int, CoreId>, int64_t> expected;
  for (const Message& message : messages) {
    for (const std::optional<SemaphoreUpdate>& update : {message.on_sent, message.on_landed}) {
      if (update) expected[{update->handle, update->owner}] += update->amount;
    }
  }
  return expected;
}

}  // namespace

void PersistentState::suspend(std::vector<Message> messages) {
  messages_ = std::move(messages);
  const auto expected = expectedFrom(messages_);
  std::erase_if(semaphores_, [&](const auto& entry) {
    return entry.second.count == 0 && !expected.contains(entry.first);
  });
}

void PersistentState::requireEmpty() const {
  auto expected = expectedFrom(messages_);
  for (const auto& [key, semaphore] : semaphores_) {
    const int64_t count = semaphore.count + expected[key];
    if (count == 0) continue;
    throw Error({.kind = ErrorKind::kFault,
                 .message = fmt::format("E0200: semaphore {} of chip {}, core {} has a nonzero "
                                        "value upon exit from a Mosaic kernel: {}",
                                        semaphore.name, key.second.chip, key.second.core, count),
                 .code = "E0200",
                 .remedy = fmt::format(
                     "It outlives its kernel, but no later one waits for it. It was last raised {}",
                     semaphore.raised.str()),
                 .location = semaphore.raised.location,
                 .message_has_location = true});
  }
}

}  // namespace tpusim::sim
