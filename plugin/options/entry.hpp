#pragma once

// What the sections of the option table are made of.

#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plugin/options/values.hpp"

namespace recfourier::option_entries {

using Values = OptionValues;
/// An option's values, or nothing if it is off.
using Shown = std::optional<std::vector<std::string>>;

/// An option, how it sets Options, and the reverse. One that has no effect shows nothing.
struct Entry {
  OptionSpec spec;
  void (*set)(Options&, const Values&);
  Shown (*show)(const Options&) = [](const Options&) { return Shown{}; };

  /// A reconstruction takes every option. These commands take this one too.
  Entry also(unsigned commands) && {
    spec.commands |= commands;
    return std::move(*this);
  }
  Entry unrecorded() && {
    spec.recorded = false;
    return std::move(*this);
  }
  Entry also_without_value() && {
    spec.takes_no_value = true;
    return std::move(*this);
  }
  Entry everyday(std::string_view line, std::string_view details = {}) && {
    spec.everyday = line;
    spec.details = details;
    return std::move(*this);
  }
};

template <class... T>
Shown shown_if(bool on, const T&... values) {
  if (!on) return std::nullopt;
  return std::vector<std::string>{fmt::format("{}", values)...};
}

template <auto member>
Entry flag(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values&) { o.*member = true; },
          [](const Options& o) { return shown_if(o.*member); }};
}

template <std::string Options::*member>
Entry text(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.*member = v.text(); },
          [](const Options& o) { return shown_if(!(o.*member).empty(), o.*member); }};
}

/// A positive whole number, where 0 stands for an option that was not given.
template <auto member>
Entry count(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.*member = v.positive_integer(); },
          [](const Options& o) { return shown_if(o.*member != 0, o.*member); }};
}

/// A number that is absent unless it is given.
template <std::optional<double> Options::*member>
Entry number(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.*member = v.real(); },
          [](const Options& o) { return shown_if((o.*member).has_value(), (o.*member).value_or(0)); }};
}

inline OptionValue path(std::string_view name, std::string_view fallback = {}) {
  return {name, ValueType::path, fallback};
}
inline OptionValue word(std::string_view name, std::string_view fallback = {}) {
  return {name, ValueType::text, fallback};
}
inline OptionValue real(std::string_view name, std::string_view fallback = {}) {
  return {name, ValueType::real, fallback};
}
inline OptionValue whole(std::string_view name, std::string_view fallback = {}) {
  return {name, ValueType::integer, fallback};
}

/// The sections on what is read and written, and those on how the work is done.
std::vector<std::vector<Entry>> data_sections(Personality personality);
std::vector<std::vector<Entry>> method_sections(Personality personality);

}  // namespace recfourier::option_entries
