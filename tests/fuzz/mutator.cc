// Changes text a word or a line at a time. Changed bytes seldom get past a parser, and most of what
// can go wrong lies behind it.
#include <algorithm>
#include <cctype>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

using Pieces = std::vector<std::string>;

bool isDigit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }
bool isLetter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Cuts after each character of which `ends(it, the next)` holds.
Pieces cut(const std::string& text, bool (*ends)(char, char)) {
  Pieces pieces(1);
  for (size_t at = 0; at < text.size(); ++at) {
    pieces.back() += text[at];
    if (at + 1 < text.size() && ends(text[at], text[at + 1])) pieces.emplace_back();
  }
  return pieces;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  Pieces changeWord(const std::string& text) {
    Pieces words = cut(text, [](char a, char b) {
      return !(isDigit(a) && isDigit(b)) && !(isLetter(a) && isLetter(b));
    });
    const bool is_number = below(3) > 0;
    std::vector<std::string*> alike;
    for (std::string& word : words) {
      if (is_number ? isDigit(word[0]) : isLetter(word[0])) alike.push_back(&word);
    }
    if (alike.empty()) return words;
    static const Pieces kNumbers = {"0",
                                    "1",
                                    "2",
                                    "3",
                                    "4",
                                    "7",
                                    "8",
                                    "9",
                                    "16",
                                    "32",
                                    "127",
                                    "128",
                                    "129",
                                    "256",
                                    "1000",
                                    "-1",
                                    "2147483647",
                                    "4294967296",
                                    "9223372036854775807"};
    std::string& chosen = *alike[below(alike.size())];
    const std::string other =
        is_number && below(3) > 0 ? kNumbers[below(kNumbers.size())] : *alike[below(alike.size())];
    // A size or a type mostly has to change everywhere for the text to stay sound.
    if (below(2) > 0) {
      chosen = other;
    } else {
      std::ranges::replace(words, std::string(chosen), other);
    }
    return words;
  }

  Pieces changeLine(const std::string& text) {
    Pieces lines = cut(text, [](char a, char /*next*/) { return a == '\n'; });
    std::string& line = lines[below(lines.size())];
    std::string& other = lines[below(lines.size())];
    switch (below(3)) {
      case 0: line.clear(); break;
      case 1: line += other; break;
      default: std::swap(line, other);
    }
    return lines;
  }

 private:
  std::minstd_rand random_;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Mutator mutator(seed);
  const bool is_text =
      size > 0 && std::all_of(data, data + size, [](uint8_t c) { return c < 128; });
  const size_t way = mutator.below(8);
  if (!is_text || way == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string text(data, data + size);
  std::string changed;
  for (const std::string& piece : way == 1 ? mutator.changeLine(text) : mutator.changeWord(text))
    changed += piece;
  return changed.copy(reinterpret_cast<char*>(data), most);
}
