#include "sim/core/log.h"

#include <fmt/format.h>

#include "isa/error.h"

namespace tpusim::sim {
namespace {

class Printer {
 public:
  explicit Printer(const Box& box) : box_(box), cursor_(box), left_(product(box.size)) {}

  std::string field(std::string_view name) {
    constexpr std::string_view kArray = "array ";
    if (name == "brace") return "{";
    if (name == "newline") return "\n";
    if (name == "hex") return fmt::format("{:x}", next());
    return name.starts_with(kArray) ? array(formatOf(name.substr(kArray.size())))
                                    : number(formatOf(name));
  }

 private:
  static isa::Format formatOf(std::string_view name) {
    const std::optional<isa::Format> format = isa::formatNamed(name);
    if (!format) badInput("a printed text has the unknown field {{{}}}", name);
    return *format;
  }

  uint32_t next() {
    if (left_-- <= 0) badInput("a printed text has more fields than elements");
    uint32_t code = 0;
    box_.read(cursor_.index(), 1, &code);
    cursor_.advance(1);
    return code;
  }

  std::string number(isa::Format format) {
    const double value = isa::decode(format, next() & isa::lowBits(isa::bitsOf(format)));
    return isa::isFloat(format) ? fmt::format("{}", static_cast<float>(value))
                                : fmt::format("{:.0f}", value);
  }

  std::string array(isa::Format format) {
    std::string text = isa::ArrayType{format, box_.size}.str();
    while (left_ > 0) {
      text += "\n[" + number(format);
      while (left_ > 0 && left_ % box_.size.back() != 0) text += ", " + number(format);
      text += "]";
    }
    return text;
  }

  const Box& box_;
  Cursor cursor_;
  int64_t left_;
};

}  // namespace

std::string logText(std::string_view text, const Box& box) {
  Printer printer(box);
  std::string line;
  while (true) {
    const size_t open = text.find('{');
    const size_t close = text.find('}', open);
    if (close == std::string_view::npos) return line.append(text);
    line.append(text.substr(0, open))
        .append(printer.field(text.substr(open + 1, close - open - 1)));
    text.remove_prefix(close + 1);
  }
}

}  // namespace tpusim::sim
