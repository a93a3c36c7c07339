#include "metadata/reading/source.hpp"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "recfourier/core/error.hpp"

namespace recfourier::metadata {

Source::Source(const std::string& path, const MemoryFiles& memory) : name_(path) {
  if (const auto found = memory.find(path); found != memory.end()) {
    bytes_ = found->second;
  } else {
    file_ = std::make_unique<io::InputFile>(path);
  }
  size_ = file_ ? file_->size() : bytes_->size();
}

Source::Source(std::string name, std::string bytes)
    : name_(std::move(name)), bytes_(std::make_shared<const std::string>(std::move(bytes))), size_(bytes_->size()) {}

void Source::read(std::uint64_t offset, std::span<char> out) const {
  if (offset > size_ || out.size() > size_ - offset) throw Error(name_ + " is cut short");
  if (file_) {
    file_->read(start_ + offset, std::as_writable_bytes(out));
  } else {
    std::copy_n(bytes_->data() + start_ + offset, out.size(), out.data());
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
  std::int32_t mark_bytes = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(head.data(), static_cast<int>(head.size()), &mark_bytes, &status);
  start_ += mark_bytes;
  size_ -= mark_bytes;
  // Other text stays on disk and keeps its bytes, since the paths in it are bytes to the system.
  if (encoding != nullptr && ucnv_compareNames(encoding, "UTF-8") != 0) {
    *this = Source(name_, to_utf8(excerpt(0, size_), encoding));
  }
  // Where lines end in LF, a CR is white space: a column added to a CRLF file leaves one in every row.
  head = excerpt(0, kHeadBytes);
  if (head.find('\n') == std::string::npos && head.find('\r') < head.size() - 1) {
    std::string text = excerpt(0, size_);
    std::ranges::replace(text, '\r', '\n');
    return {name_, std::move(text)};
  }
  return std::move(*this);
}

std::string to_utf8(std::string_view bytes, const char* encoding) {
  if (bytes.size() > std::numeric_limits<std::int32_t>::max()) {
    throw Error(std::string(encoding) + " text of more than 2 GiB cannot be read: save it as UTF-8");
  }
  std::string text;
  return icu::UnicodeString(bytes.data(), static_cast<std::int32_t>(bytes.size()), encoding).toUTF8String(text);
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
