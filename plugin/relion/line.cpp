#include "plugin/relion/line.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/options/values.hpp"
#include "plugin/relion/known_options.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::relion {
namespace {

bool contains(const std::vector<std::string>& words, std::string_view word) {
  return std::ranges::count(words, word) > 0;
}

}  // namespace

bool is_external_job(const std::vector<std::string>& words) {
  const auto output = std::ranges::find(words, "--o");
  return (words.end() - output >= 2 && output[1].ends_with('/')) ||
         std::ranges::any_of(words,
                             [](const std::string& word) { return word.starts_with("--in_") && find_known(word); });
}

Line::Line(const std::vector<std::string>& words)
    : is_job_(is_external_job(words)),
      help_(words.empty() || contains(words, "--help") || contains(words, "-h")),
      version_(contains(words, "--version")) {
  const std::vector<OptionSpec> ours = option_table();
  for (auto word = words.begin(); word != words.end();) {
    const std::string& name = *word++;
    if (!is_option(name)) continue;
    const KnownOption* known = find_known(name);
    if (known != nullptr && (known->use != Use::job_only || is_job_)) {
      const bool has_value = word != words.end() && find_known(*word) == nullptr;
      if (known->takes != Takes::nothing && !has_value) {
        without_value_ = known->name;
      } else if (!given_.insert_or_assign(known->name, known->takes == Takes::nothing ? "" : *word++).second &&
                 known->takes != Takes::nothing) {
        warnings_.push_back(fmt::format("{} is given more than once, and the last is used", name));
      }
    } else if (std::ranges::any_of(ours,
                                   [&](const OptionSpec& spec) { return spec.name == name || spec.alias == name; })) {
      const auto end = std::find_if(word, words.end(), is_option);
      own_.push_back({std::string(find_option(ours, name).name), {word, end}});
      word = end;
    } else {
      warnings_.push_back(fmt::format("{} is not an option of relion_reconstruct, and is ignored{}", name,
                                      known != nullptr ? fmt::format(": {}", known->ours) : ""));
    }
  }
}

void Line::check() const {
  if (!without_value_.empty()) throw UsageError(fmt::format("{} lacks its value", without_value_));
  for (const auto& [name, value] : given_) {
    const Takes takes = find_known(name)->takes;
    if (takes == Takes::number) number(name);
    if (takes == Takes::whole_number) OptionValues({name, "", {{"N"}}, ""}, {value}).integer();
  }
}

std::string Line::text(std::string_view option) const {
  const auto found = given_.find(option);
  return found != given_.end() ? found->second : std::string(find_known(option)->fallback);
}

double Line::number(std::string_view option) const {
  return OptionValues({option, "", {{"X"}}, ""}, {text(option)}).real();
}

bool Line::has_default(std::string_view option) const {
  const KnownOption& known = *find_known(option);
  if (!has(option) || known.takes == Takes::nothing) return !has(option);
  return known.takes == Takes::text ? text(option) == known.fallback : number(option) == Line({}).number(option);
}

std::string Line::job_folder() const {
  if (!is_job_ || !has("--o") || text("--o").empty()) return {};
  return text("--o").ends_with('/') ? text("--o") : text("--o") + "/";
}

}  // namespace recfourier::relion
