#include "isa/error.h"

#include <array>
#include <sstream>

namespace tpusim {
namespace {

constexpr std::array kTextFields = {&ErrorFields::message, &ErrorFields::code,
                                    &ErrorFields::remedy,  &ErrorFields::location,
                                    &ErrorFields::context, &ErrorFields::operation};

std::string textOf(const ErrorFields& fields) {
  std::string text = fields.message;
  if (!fields.remedy.empty()) text += "\n  " + fields.remedy;
  if (!fields.location.empty() && !fields.message_has_location) text += "\n  at " + fields.location;
  if (!fields.context.empty()) text += ", " + fields.context;
  if (!fields.operation.empty() && fields.kind != ErrorKind::kFault)
    text += "\n  The MLIR operation involved: " + fields.operation;
  return text;
}

}  // namespace

std::string_view nameOf(ErrorKind kind) {
  constexpr std::array kNames = {"input", "unsupported", "refusal", "fault"};
  return kNames[static_cast<size_t>(kind)];
}

Error::Error(ErrorFields fields) : std::runtime_error(textOf(fields)), fields_(std::move(fields)) {}

Error Error::prefixed(std::string_view prefix) const {
  ErrorFields fields = fields_;
  fields.message = fmt::format("{}: {}", prefix, fields.message);
  return Error(std::move(fields));
}

Error Error::within(std::string_view place) const {
  ErrorFields fields = prefixed(place).fields();
  if (fields.location.empty()) {
    fields.location = place;
    fields.message_has_location = true;
  }
  return Error(std::move(fields));
}

Error Error::asOurGap(std::string_view what_failed) const {
  ErrorFields fields = fields_;
  fields.kind = ErrorKind::kUnsupported;
  fields.code = fields.remedy = "";
  fields.message = fmt::format(
      "{}. This is a gap in the simulator, and says nothing about the kernel or a real TPU. The "
      "reason: {}",
      what_failed, fields.message);
  return Error(std::move(fields));
}

std::string Error::serialize() const {
  std::string bytes =
      fmt::format("{} {:d}", static_cast<int>(fields_.kind), fields_.message_has_location);
  for (const auto field : kTextFields)
    bytes += fmt::format(" {}:{}", (fields_.*field).size(), fields_.*field);
  return bytes;
}

Error Error::deserialize(std::string_view bytes) {
  std::istringstream stream{std::string(bytes)};
  ErrorFields fields{};
  int kind = 0;
  stream >> kind >> fields.message_has_location;
  fields.kind = static_cast<ErrorKind>(kind);
  for (const auto field : kTextFields) {
    std::streamsize size = 0;
    stream >> size;
    (fields.*field).resize(size);
    stream.ignore().read((fields.*field).data(), size);
  }
  return Error(std::move(fields));
}

}  // namespace tpusim
