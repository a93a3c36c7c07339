#pragma once

#include <cstdint>
#include <vector>

#include "recfourier/core/backend.hpp"

namespace recfourier::test {

/// Images in memory with their particles. Particle::id is the position.
struct ImageSet {
  std::vector<Optics> optics;
  std::vector<Particle> particles;
  std::vector<std::vector<float>> images;
};

/// Exact projections of a fixed sum of Gaussians, with random poses and shifts, plus white noise of the given
/// standard deviation. Particles get random CTF values, which are not applied to the images.
ImageSet gaussian_set(int box, int count, double noise = 0, std::uint32_t seed = 1);

/// The volume that gaussian_set() projects.
Volume gaussian_volume(int box);

/// Inserts the set in order, in batches of one frame and at most `batch_size` images.
void insert_all(Backend& backend, const Plan& plan, const ImageSet& set, std::size_t batch_size = 1000);

/// Relative L2 difference over all voxels.
double map_difference(const Volume& map, const Volume& reference);

}  // namespace recfourier::test
