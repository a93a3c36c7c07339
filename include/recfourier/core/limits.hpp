#pragma once

namespace recfourier::limits {

inline constexpr int kMinBox = 4;
inline constexpr int kMaxBox = 4096;
inline constexpr int kMaxPaddedBox = 8192;
inline constexpr int kMaxSymmetryOrder = 2000;
inline constexpr int kMaxHelixCount = 1000;
inline constexpr int kMaxOpticsGroups = 200'000;
inline constexpr int kMaxRefineSteps = 1000;
inline constexpr int kMaxZernikeOrder = 9;
/// The numbers of terms up to that order.
inline constexpr int kMaxEvenZernikeTerms = 25;
inline constexpr int kMaxOddZernikeTerms = 30;

}  // namespace recfourier::limits
