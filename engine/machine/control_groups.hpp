#pragma once

#include <string>
#include <vector>

namespace recfourier::engine {

struct ControlGroup {
  std::string folder;
  int version = 2;
};

/// This process's groups that can hold a limit of `controller`, such as "memory", with all their ancestors.
/// /proc and /sys are sought under `root`.
std::vector<ControlGroup> control_groups(const std::string& controller, const std::string& root);

}  // namespace recfourier::engine
