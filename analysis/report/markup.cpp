#include "analysis/report/markup.hpp"

#include <fmt/core.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <boost/locale/utf.hpp>

namespace recfourier::report {

std::string escaped(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string result;
  while (!text.empty()) {
    const char* next = text.data();
    const utf::code_point letter = utf::utf_traits<char>::decode(next, text.data() + text.size());
    const bool valid = utf::is_valid_codepoint(letter);
    const std::size_t length = valid ? next - text.data() : 1;
    if (!valid || (letter < ' ' && letter != '\n' && letter != '\t') || (letter >= 0x7f && letter < 0xa0)) {
      result += "\uFFFD";
    } else if (std::string_view("&<>\"'").find(text[0]) != std::string_view::npos) {
      result += fmt::format("&#{};", letter);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return result;
}

std::string base64(const std::string& bytes) {
  namespace iterators = boost::archive::iterators;
  using Encoder = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  std::string text(Encoder(bytes.data()), Encoder(bytes.data() + bytes.size()));
  return text.append((4 - text.size() % 4) % 4, '=');
}

std::string with_commas(std::size_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

std::string panel(std::string_view title, std::string_view content, std::string_view note) {
  return fmt::format(R"(<div><h3>{}</h3>{}<p class="note">{}</p></div>)", title, content, note);
}

std::string headline(std::string_view name, std::string_view value) {
  return fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
}

}  // namespace recfourier::report
