#include "plugin/subtract/subtracted_images.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "plugin/pipeline/trial/drawing.hpp"

namespace recfourier {
namespace {

/// Takes about 1 MB for each of some stacks in turn, so that the threads of one batch write to different files.
std::vector<Particle> interleaved(std::span<const Particle> particles, const StackFiles& files) {
  constexpr std::size_t kStacksAtOnce = 16;
  std::map<std::uint32_t, std::vector<const Particle*>> by_stack;
  for (const Particle& particle : particles) by_stack[files.place_of(particle.id).stack].push_back(&particle);
  const std::size_t run = std::max<std::size_t>((1U << 20U) / files.stacks()[by_stack.begin()->first].image_bytes(), 1);
  std::vector<Particle> ordered;
  ordered.reserve(particles.size());
  for (auto first = by_stack.begin(), end = first; first != by_stack.end(); first = end) {
    std::size_t longest = 0;
    for (std::size_t i = 0; i < kStacksAtOnce && end != by_stack.end(); ++i, ++end) {
      longest = std::max(longest, end->second.size());
    }
    for (std::size_t from = 0; from < longest; from += run) {
      for (auto stack = first; stack != end; ++stack) {
        const std::vector<const Particle*>& own = stack->second;
        for (std::size_t i = from; i < std::min(from + run, own.size()); ++i) ordered.push_back(*own[i]);
      }
    }
  }
  return ordered;
}

}  // namespace

void SubtractionPass::run(std::span<const Particle> particles, const PlacedProjector& placed,
                          const std::function<void(std::size_t)>& advance) const {
  const PixelReader read(set, plan);
  std::map<std::uint32_t, std::vector<Particle>> by_frame;
  for (const Particle& particle : particles) by_frame[plan.frame_index(particle.optics)].push_back(particle);
  for (auto& [frame, alike] : by_frame) {
    alike = interleaved(alike, files);
    const ImageMover mover(geometry, alike.front().optics);
    const int box_px = plan.frames()[frame].box_px;
    const std::size_t pixels = std::size_t{1} * box_px * box_px;
    const std::size_t step = images_per_step(placed.placement, box_px);
    for (std::size_t first = 0; first < alike.size(); first += step) {
      const auto some = std::span<const Particle>(alike).subspan(first, std::min(step, alike.size() - first));
      // The new images take the projections' room, since none is larger.
      placed.projector->project(some, [&](std::size_t skipped, std::span<float> projections) {
        const auto own = some.subspan(skipped, projections.size() / pixels);
        std::vector<float> image(pixels);
        for (std::size_t i = 0; i < own.size(); ++i) {
          read(own[i], image);
          const auto factor = static_cast<float>(grey_scale * scales[own[i].id]);
          const float* projection = &projections[i * pixels];
          // The new table keeps the old one's word on the contrast.
          const float sign = set.stacks[set.images[own[i].id].stack].negated_from ? -1 : 1;
          for (std::size_t k = 0; k < pixels; ++k) image[k] = sign * (image[k] - factor * projection[k]);
          mover.move(own[i], image, projections.subspan(i * mover.new_pixels(), mover.new_pixels()));
        }
        files.write(own, projections.first(own.size() * mover.new_pixels()));
      });
      advance(some.size());
    }
  }
}

}  // namespace recfourier
