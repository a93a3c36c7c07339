#include "metadata/xmipp/legacy_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "metadata/star/record.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata {
namespace {

constexpr std::string_view kDocumentMark = "headerinfo columns:";

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// From "rot (1), tilt (2), ...".
std::string document_labels(std::string list) {
  std::ranges::replace(list, ',', ' ');
  std::vector<std::string_view> words;
  split_fields(list, words);
  std::string labels = "loop_ _image";
  for (std::string_view word : words) {
    word = word.substr(0, word.find('('));
    if (!word.empty()) labels += fmt::format(" _{}", word);
  }
  return labels;
}

/// A record is a comment that names the image, then a line "key count value...".
std::string document_as_star(const std::string& name, std::string_view text, std::size_t labels_at) {
  auto line_number = static_cast<std::size_t>(1 + std::count(text.begin(), text.begin() + labels_at, '\n'));
  std::string star(line_number - 1, '\n');
  text.remove_prefix(labels_at);
  star += document_labels(std::string(take_line(text)));
  std::string_view image;
  std::vector<std::string_view> fields;
  while (!text.empty()) {
    const std::string_view line = trim(take_line(text));
    ++line_number;
    star += '\n';
    if (line.starts_with(';')) image = trim(line.substr(1));
    if (line.empty() || line[0] == ';' || line[0] == '#') continue;
    if (image.empty()) throw Error(fmt::format("{}, line {}: no comment above it names its image", name, line_number));
    star += fmt::format("\"{}\"", image);
    split_fields(line, fields);
    for (std::size_t i = 2; i < fields.size(); ++i) star += fmt::format(" {}", fields[i]);
    image = {};
  }
  return star;
}

}  // namespace

std::optional<std::string> legacy_as_star(const Source& text) {
  const std::string head = lower_case(text.excerpt(0, 4096));
  if (head.find("xmipp_star") != std::string::npos || head.find("loop_") != std::string::npos) return std::nullopt;
  if (const std::size_t mark = head.find(kDocumentMark); mark != std::string::npos) {
    return document_as_star(text.name(), text.excerpt(0, text.size()), mark + kDocumentMark.size());
  }
  const bool has_block = head.starts_with("data_") || head.find("\ndata_") != std::string::npos;
  if (io::extension_of(text.name()) == "sel" && !has_block) {
    throw Error(text.name() + " is an old selection file, which only lists images, so it has no poses: give the .doc " +
                "or .xmd file of their alignment");
  }
  return std::nullopt;
}

}  // namespace recfourier::metadata
