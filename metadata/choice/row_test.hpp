#pragma once

// --select on the rows of one block of a text table, or of a cryoSPARC dataset.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "metadata/cryosparc/dataset.hpp"
#include "metadata/star/star_file.hpp"
#include "recfourier/metadata/row_choice.hpp"

namespace recfourier::metadata {

class BlockTest {
 public:
  /// A column may also be the optics block's. Throws Error, with the near names, for one that is in neither.
  BlockTest(std::span<const Condition> conditions, const StarFile& file, const Block& block);

  /// A value that cannot be compared is the record's problem.
  bool passes(Record& record) const;

 private:
  struct Test {
    const Condition* condition;
    Column column;                    ///< The condition's, or else rlnOpticsGroup,
    std::map<double, bool> by_group;  ///< whose values lead to these answers.
  };
  std::vector<Test> tests_;
};

class DatasetTest {
 public:
  /// Whether the field has to be loaded for these conditions.
  static bool needs(std::span<const Condition> conditions, std::string_view field);

  /// Throws Error, with the near names, for a field that neither file has.
  DatasetTest(std::span<const Condition> conditions, const Dataset& data);

  bool passes(Joined& joined, std::string& buffer) const;

 private:
  struct Test {
    Condition condition;
    Field field;
  };
  const Dataset& data_;
  std::vector<Test> tests_;
};

}  // namespace recfourier::metadata
