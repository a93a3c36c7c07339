#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace recfourier {

/// A run that cannot go on. The message is written for the user. Exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Options that are malformed, out of range or in conflict. Exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// An image holds NaN or infinity. Backends know no file names, so the caller translates `particle_id`.
class BadImage : public Error {
 public:
  explicit BadImage(std::uint32_t particle_id)
      : Error("image " + std::to_string(particle_id) + " (counted from 0) holds NaN or infinity"),
        particle_id_(particle_id) {}
  std::uint32_t particle_id() const { return particle_id_; }

 private:
  std::uint32_t particle_id_;
};

}  // namespace recfourier
