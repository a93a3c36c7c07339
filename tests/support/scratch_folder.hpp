#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "recfourier/core/error.hpp"

namespace recfourier::test {

/// A new, empty folder that is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "recfourier-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw Error("cannot make " + path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace recfourier::test
