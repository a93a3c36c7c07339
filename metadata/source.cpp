#include "metadata/source.hpp"

#include <algorithm>
#include <utility>

#include "recfourier/core/error.hpp"

namespace recfourier::metadata {
namespace {

std::string from_utf16(std::string_view bytes) {
  const int high_byte = bytes[0] == '\xFE' ? 0 : 1;
  const auto unit = [&](std::size_t at) -> std::uint32_t {
    return static_cast<unsigned char>(bytes[at + high_byte]) * 256U +
           static_cast<unsigned char>(bytes[at + 1 - high_byte]);
  };
  std::string text;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    std::uint32_t code_point = unit(at);
    if (code_point >= 0xD800 && code_point < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      code_point = 0x10000 + ((code_point & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    append_utf8(text, code_point);
  }
  return text;
}

void refuse_binary(const std::string& name, std::string_view head) {
  if (head.starts_with("\x1f\x8b")) throw Error(name + " is compressed with gzip: unpack it first");
  if (head.starts_with("SQLite format")) {
    throw Error(name + " is an SQLite database: export its particles as an .xmd or STAR table");
  }
  if (head.find('\0') != std::string_view::npos) {
    throw Error(name + " is not a table but a binary file. A stack of images has no poses: give the .xmd, STAR or " +
                ".cs table that goes with it");
  }
}

}  // namespace

Source::Source(const std::string& path)
    : name_(path), file_(std::make_unique<io::InputFile>(path)), size_(file_->size()) {}

Source::Source(std::string name, std::string bytes)
    : name_(std::move(name)), bytes_(std::move(bytes)), size_(bytes_.size()) {}

void Source::read(std::uint64_t offset, std::span<char> out) const {
  if (offset > size_ || out.size() > size_ - offset) throw Error(name_ + " is cut short");
  if (file_) {
    file_->read(start_ + offset, std::as_writable_bytes(out));
  } else {
    std::copy_n(bytes_.data() + start_ + offset, out.size(), out.data());
  }
}

std::string Source::excerpt(std::uint64_t offset, std::uint64_t most) const {
  std::string text(offset < size_ ? std::min(most, size_ - offset) : 0, '\0');
  if (!text.empty()) read(offset, text);
  return text;
}

Source Source::as_text() && {
  constexpr std::size_t kHeadBytes = 1024;
  std::string head = excerpt(0, kHeadBytes);
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
    *this = Source(name_, from_utf16(excerpt(0, size_)));
    head = excerpt(0, kHeadBytes);
  }
  refuse_binary(name_, head);
  if (head.starts_with("\xEF\xBB\xBF")) {
    start_ += 3;
    size_ -= 3;
  }
  if (head.find('\n') == std::string::npos && head.find('\r') < head.size() - 1) {
    std::string text = excerpt(0, size_);
    std::ranges::replace(text, '\r', '\n');
    return {name_, std::move(text)};
  }
  return std::move(*this);
}

void append_utf8(std::string& text, std::uint32_t code_point) {
  if (code_point < 0x80) return text.push_back(static_cast<char>(code_point));
  const unsigned following = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>((0xFF80U >> following) | (code_point >> (6 * following))));
  for (unsigned i = following; i-- > 0;) text.push_back(static_cast<char>(0x80U | ((code_point >> (6 * i)) & 0x3FU)));
}

std::string quote(std::string_view text) {
  constexpr std::size_t kMostBytes = 60;
  std::size_t length = std::min(text.size(), kMostBytes);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;  // Not inside a character.
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return "'" + shown + (length < text.size() ? "...'" : "'");
}

}  // namespace recfourier::metadata
