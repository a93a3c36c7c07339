#include "engine/machine/control_groups.hpp"

#include <fmt/core.h>

#include <fstream>

namespace recfourier::engine {

std::vector<ControlGroup> control_groups(const std::string& controller, const std::string& root) {
  std::vector<ControlGroup> groups;
  // Each line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controller.
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = fmt::format(",{},", line.substr(first + 1, second - first - 1));
    const int version = controllers == ",," ? 2 : 1;
    if (version == 1 && controllers.find(fmt::format(",{},", controller)) == std::string::npos) continue;

    const std::string mount = fmt::format("{}/sys/fs/cgroup{}", root, version == 1 ? "/" + controller : "");
    const std::string group = line.substr(second + 1);
    for (std::size_t end = group.size(); end != std::string::npos; end = group.substr(0, end).rfind('/')) {
      groups.push_back({mount + group.substr(0, end), version});
    }
  }
  return groups;
}

}  // namespace recfourier::engine
