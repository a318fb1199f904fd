#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace tpusim {

/// Whose problem an error is. Users act differently on each, so no kind may stand in for another.
enum class ErrorKind : uint8_t {
  kInput,        ///< A file, flag or array is unreadable or does not fit the kernel.
  kUnsupported,  ///< A gap in tpusim. It says nothing about a real TPU.
  kRefusal,      ///< The real compiler would refuse the kernel.
  kFault,        ///< The kernel went wrong while it ran.
};
/// As JSON has it: "input", "unsupported", "refusal" or "fault".
std::string_view nameOf(ErrorKind kind);

/// What an error says. Whoever raises or passes on an error fills in what it knows, and nobody
/// reads a field back out of the text. The text puts them together like this:
///
///     E2002: Mosaic failed to compile TPU kernel: Failed to set ...     message
///       Make the block's rows a multiple of 8.                          remedy
///       at kernel.py:12                                                 location, context
///       The MLIR operation involved: tpu.enqueue_dma : ...              operation
struct ErrorFields {
  ErrorKind kind;
  /// The cause.
  std::string message;
  /// XLA's error code, such as "E1001". This and the fields after it are empty if unknown.
  std::string code;
  std::string remedy;
  /// The user's line, such as "kernel.py:12", or a file that cannot be read.
  std::string location;
  /// Whether the message already names the location, so that the text need not.
  bool message_has_location = false;
  /// For a fault, where it happened, such as "in kernel 'k' on chip 0, core 0".
  std::string context;
  /// The MLIR operation with its types. For a fault it is the instruction's mnemonic, which the
  /// text leaves out.
  std::string operation;
};

/// The one exception that the library throws. It never aborts: it may live in a Python process.
class Error : public std::runtime_error {
 public:
  explicit Error(ErrorFields fields);

  const ErrorFields& fields() const { return fields_; }
  ErrorKind kind() const { return fields_.kind; }

  /// The same error, with "`prefix`: " before its message.
  Error prefixed(std::string_view prefix) const;
  /// Like `prefixed`, where the prefix is a file or a line. It also becomes the error's location,
  /// if the error has none.
  Error within(std::string_view place) const;
  /// Turns the error into `kUnsupported`. Use it when the faulty input is something that tpusim
  /// made itself.
  Error asOurGap(std::string_view what_failed) const;

  /// Pass an error through a channel that takes only bytes, such as the pipe from a child process.
  std::string serialize() const;
  static Error deserialize(std::string_view bytes);

 private:
  ErrorFields fields_;
};

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> text, Args&&... args) {
  throw Error({kind, fmt::format(text, std::forward<Args>(args)...)});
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
