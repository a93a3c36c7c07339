#include "recfourier/core/allow.hpp"

#include <fmt/core.h>

namespace recfourier {
namespace {

std::string_view name_of(Check check) { return kCheckNames.at(static_cast<std::size_t>(check)); }

}  // namespace

std::string Objection::as_error() const {
  return fmt::format("{}. If you know better, --allow {} overrules this", text, name_of(check));
}

std::string Objection::as_notice() const { return fmt::format("overruled by --allow {}: {}", name_of(check), text); }

bool Allowed::add(std::string_view name) {
  bool known = false;
  for (std::size_t i = 0; i < kCheckNames.size(); ++i) {
    if (name != "all" && name != kCheckNames.at(i)) continue;
    checks_.set(i);
    known = true;
  }
  return known;
}

void Allowed::raise(const Objection& objection, Observer& observer) const {
  if (!has(objection.check)) throw Error(objection.as_error());
  observer.notice(objection.as_notice());
}

}  // namespace recfourier
