#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace recfourier {

/// What an Error is about, for hosts that sort their errors.
enum class Subject : std::uint8_t { other, table, input_file, output_file, images, memory, device };

/// A run that cannot go on. The message is written for the user. Exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(Subject subject, const std::string& message) : std::runtime_error(message), subject_(subject) {}

  Subject subject() const { return subject_; }

  /// Returns work(), and gives this subject to an Error of it that has none.
  template <class Work>
  static decltype(auto) about(Subject subject, Work&& work) {
    try {
      return work();
    } catch (Error& error) {
      if (error.subject_ == Subject::other) error.subject_ = subject;
      throw;
    }
  }

 private:
  Subject subject_ = Subject::other;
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
