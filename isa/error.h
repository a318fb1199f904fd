#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace tpusim {

/// Whose problem an error is. Users act differently on each, so no kind may stand in for another.
enum class ErrorKind : uint8_t {
  kInput,        ///< A file, flag or array is unreadable or does not fit the kernel.
  kUnsupported,  ///< A gap in tpusim. It says nothing about a real TPU.
  kRefusal,      ///< The real compiler would refuse the kernel.
  kFault,        ///< The kernel went wrong while it ran.
};

/// The one exception that the library throws. It never aborts: it may live in a Python process.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string code = "")
      : std::runtime_error(message), kind_(kind), code_(std::move(code)) {}

  ErrorKind kind() const { return kind_; }
  /// XLA's error code, such as "E1001", or empty.
  const std::string& code() const { return code_; }

 private:
  ErrorKind kind_;
  std::string code_;
};

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> text, Args&&... args) {
  throw Error(kind, fmt::format(text, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void badInput(fmt::format_string<Args...> text, Args&&... args) {
  fail(ErrorKind::kInput, text, std::forward<Args>(args)...);
}

/// The code of the warning that a kernel runs here, and might not compile for a real TPU.
constexpr const char* kMayRefuse = "real-compiler-may-refuse";

/// Something that the user should know about a run that went ahead.
struct Warning {
  std::string code;
  std::string message;
  std::string location;

  bool operator==(const Warning&) const = default;
};

}  // namespace tpusim
