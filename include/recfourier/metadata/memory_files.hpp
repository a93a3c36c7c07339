#pragma once

#include <map>
#include <memory>
#include <string>

namespace recfourier::metadata {

/// The bytes of tables and lists of indices that are in no file, by the names that stand for them in the options.
using MemoryFiles = std::map<std::string, std::shared_ptr<const std::string>>;

}  // namespace recfourier::metadata
