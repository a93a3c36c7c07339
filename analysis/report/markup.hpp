#pragma once

// The pieces of HTML that the report's sections share.

#include <cstddef>
#include <string>
#include <string_view>

namespace recfourier::report {

/// Safe between tags and in a quoted attribute. Control characters, and bytes that are not UTF-8, become U+FFFD.
std::string escaped(std::string_view text);
std::string base64(const std::string& bytes);
std::string with_commas(std::size_t number);

// Their arguments are markup.
std::string panel(std::string_view title, std::string_view content, std::string_view note = {});
std::string headline(std::string_view name, std::string_view value);

}  // namespace recfourier::report
