#include "plugin/printable.hpp"

#include <fmt/core.h>

#include <boost/locale/utf.hpp>

namespace recfourier {

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string shown;
  while (!text.empty()) {
    const char* next = text.data();
    utf::code_point letter = utf::utf_traits<char>::decode(next, text.data() + text.size());
    if (!utf::is_valid_codepoint(letter)) {  // A terminal in Latin-1 takes such a byte for its number.
      letter = static_cast<unsigned char>(text[0]);
      next = text.data() + 1;
    }
    const bool control = (letter < ' ' && letter != '\n' && letter != '\t') || (letter >= 0x7f && letter < 0xa0);
    for (const char byte : std::string_view(text.data(), next)) {
      shown += control ? fmt::format("\\x{:02x}", static_cast<unsigned char>(byte)) : std::string(1, byte);
    }
    text.remove_prefix(next - text.data());
  }
  return shown;
}

}  // namespace recfourier
