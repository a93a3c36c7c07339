#include "recfourier/cpu_reference/reference_backend.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "cpu_reference/reference_finish.hpp"
#include "cpu_reference/reference_samples.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/finish.hpp"

namespace recfourier::reference {
namespace {

using Complex = std::complex<double>;

/// With pending copies, an image stands for all those that the finish's mean over the grid operators will make.
std::vector<Copy> copies_to_insert(const Plan& plan) {
  if (plan.settings().copies == Copies::inserted) return symmetry_copies(plan, plan.settings().operators);
  return {{kIdentity3, 0, static_cast<double>(plan.symmetry().grid_operators.size())}};
}

ImageLevels levels_of(const Particle& particle, const std::vector<float>& pixels) {
  const auto count = static_cast<double>(pixels.size());
  double mean = 0;
  double variance = 0;
  for (const float pixel : pixels) mean += pixel / count;
  for (const float pixel : pixels) variance += (pixel - mean) * (pixel - mean) / count;
  const auto [minimum, maximum] = std::ranges::minmax(pixels);
  return {particle.id, minimum, maximum, static_cast<float>(mean), static_cast<float>(std::sqrt(variance))};
}

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(Plan plan, const BackendOptions& options)
      : plan_(std::move(plan)),
        options_(options),
        grid_(plan_.grid()),
        held_(held_planes(plan_, options)),
        copies_(copies_to_insert(plan_)) {
    clear();
  }

  std::size_t batch_size() const override { return 16; }

  void insert(const Batch& batch) override {
    check_batch(plan_, batch.particles, options_.sum_count);
    for (std::size_t i = 0; i < batch.particles.size(); ++i) {
      const Particle& particle = batch.particles[i];
      if (particle.weight == 0) continue;
      const std::size_t box = plan_.frame_of(particle.optics).box_px;
      std::vector<std::byte> stored(box * box * bytes_per_pixel(batch.format.type));
      std::vector<float> pixels(box * box);
      batch.read(i, 1, stored.data());
      decode_pixels(stored.data(), batch.format, pixels);
      if (!std::ranges::all_of(pixels, [](float pixel) { return std::isfinite(pixel); })) throw BadImage(particle.id);
      levels_.push_back(levels_of(particle, pixels));
      if (!levels_.back().is_constant()) insert_image(particle, image_samples(plan_, particle, pixels));
    }
  }

  void wait() override {}
  std::vector<ImageLevels> take_image_levels() override { return std::exchange(levels_, {}); }

  void read_planes(int sum, PlaneRange planes, std::span<std::complex<float>> num, std::span<float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    const std::size_t start = (planes.first - held_.first) * grid_.plane_voxels();
    for (std::size_t i = 0; i < num.size(); ++i) {
      num[i] = static_cast<std::complex<float>>(sums_[sum].num[start + i]);
      den[i] = static_cast<float>(sums_[sum].den[start + i]);
    }
  }

  void add_planes(int sum, PlaneRange planes, std::span<const std::complex<float>> num,
                  std::span<const float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    const std::size_t start = (planes.first - held_.first) * grid_.plane_voxels();
    for (std::size_t i = 0; i < num.size(); ++i) {
      sums_[sum].num[start + i] += num[i];
      sums_[sum].den[start + i] += den[i];
    }
  }

  void clear() final {
    levels_.clear();
    sums_.clear();
    for (int sum = 0; sum < options_.sum_count; ++sum) sums_.emplace_back(held_.count * grid_.plane_voxels());
  }

  FinishedMap finish(const FinishRequest& request) override {
    check_finish(plan_, options_, request);
    ExactSums total(grid_.voxels());
    for (const int sum : request.sums) {
      for (std::size_t i = 0; i < grid_.voxels(); ++i) {
        total.num[i] += sums_[sum].num[i];
        total.den[i] += sums_[sum].den[i];
      }
    }
    return finish_sums(plan_, std::move(total), request);
  }

  std::vector<StageTime> stage_times() override { return {}; }

 private:
  void insert_image(const Particle& particle, const std::vector<Sample>& samples) {
    for (const Copy& copy : copies_) {
      const Matrix3 to_volume = multiply(copy.rotation, transpose(euler_matrix(particle.angles)));
      std::vector<Sample> placed = samples;
      for (Sample& sample : placed) {
        sample.position_voxels = multiply(to_volume, sample.position_voxels);
        sample.value *=
            std::polar(copy.weight, -2 * std::numbers::pi * sample.position_voxels[2] * copy.rise_voxels / grid_.size);
        sample.weight *= copy.weight;
      }
      if (plan_.settings().fast) {
        add_nearest(particle, to_volume, placed);
      } else {
        for (const Sample& sample : placed) add_blob(sums_[particle.sum], sample);
      }
    }
  }

  /// Adds to the voxel k, if this backend holds it.
  void add(ExactSums& sums, int kx, int ky, int kz, Complex value, double weight) const {
    const int plane = kz + grid_.centre() - held_.first;
    if (kx < 0 || std::max({kx, std::abs(ky), std::abs(kz)}) > grid_.reach()) return;
    if (plane < 0 || plane >= held_.count) return;
    const std::size_t i = grid_.index(kx, ky, kz) - held_.first * grid_.plane_voxels();
    sums.num[i] += value;
    sums.den[i] += weight;
  }

  /// num(k) += b(|k - q|) y and den(k) += b(|k - q|) w.
  void add_blob(ExactSums& sums, const Sample& sample) const {
    const auto [qx, qy, qz] = sample.position_voxels;
    const double radius = plan_.blob().shape().radius_voxels;
    for (int kz = static_cast<int>(std::ceil(qz - radius)); kz <= qz + radius; ++kz) {
      for (int ky = static_cast<int>(std::ceil(qy - radius)); ky <= qy + radius; ++ky) {
        for (int kx = std::max(0, static_cast<int>(std::ceil(qx - radius))); kx <= qx + radius; ++kx) {
          const double b = plan_.blob().value((kx - qx) * (kx - qx) + (ky - qy) * (ky - qy) + (kz - qz) * (kz - qz));
          if (b != 0) add(sums, kx, ky, kz, b * sample.value, b * sample.weight);
        }
      }
    }
  }

  /// --fast: in each column along the axis closest to the normal, the voxel nearest the plane takes the nearest sample.
  void add_nearest(const Particle& particle, const Matrix3& to_volume, const std::vector<Sample>& samples) {
    const int rim = plan_.frame_of(particle.optics).reach;
    const auto place = [&](long px, long py) { return (py + rim) * (2 * rim + 1) + px + rim; };
    std::vector<const Sample*> by_frequency(place(rim, rim) + 1);
    for (const Sample& sample : samples) by_frequency[place(sample.px, sample.py)] = &sample;

    const Matrix3 image_axes = transpose(to_volume);
    const Vector3& normal = image_axes[2];
    const auto axis = std::ranges::max_element(normal, {}, [](double n) { return std::abs(n); }) - normal.begin();
    const Vector3 x_step = in_plane_voxels(plan_, particle, 1, 0);
    const Vector3 y_step = in_plane_voxels(plan_, particle, 0, 1);
    const double cell_area = x_step[0] * y_step[1] - x_step[1] * y_step[0];
    for (int b = -grid_.reach(); b <= grid_.reach(); ++b) {
      for (int a = -grid_.reach(); a <= grid_.reach(); ++a) {
        Vector3 k{};
        k[(axis + 1) % 3] = a;
        k[(axis + 2) % 3] = b;
        k[axis] = std::round(-dot(normal, k) / normal[axis]);
        const Vector3 at = multiply(image_axes, k);
        const long px = std::lround((at[0] * y_step[1] - at[1] * y_step[0]) / cell_area);
        const long py = std::lround((at[1] * x_step[0] - at[0] * x_step[1]) / cell_area);
        if (std::abs(px) > rim || std::abs(py) > rim) continue;
        if (const Sample* nearest = by_frequency[place(px, py)]) {
          add(sums_[particle.sum], static_cast<int>(k[0]), static_cast<int>(k[1]), static_cast<int>(k[2]),
              nearest->value, nearest->weight);
        }
      }
    }
  }

  Plan plan_;
  BackendOptions options_;
  Grid grid_;
  PlaneRange held_;
  std::vector<Copy> copies_;
  std::vector<ExactSums> sums_;
  std::vector<ImageLevels> levels_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(plan, options);
}

MemoryNeed memory_need(const Plan& plan) {
  constexpr std::size_t kSumBytes = sizeof(Complex) + sizeof(double);
  std::size_t image_bytes = 0;
  for (const Frame& frame : plan.frames()) {
    // The transform, and the samples of two side bands in a vector that doubles, before and after they are placed.
    image_bytes = std::max(image_bytes, (sizeof(Complex) + 6 * sizeof(Sample)) * frame.padded_px * frame.padded_px);
  }
  const std::size_t box = plan.map_box();
  // Two copies of the sums, the FFT's two buffers, T, the slots and the map.
  const std::size_t finish_bytes = plan.grid().voxels() * (2 * kSumBytes + 2 * sizeof(Complex) + sizeof(double)) +
                                   box * box * box * (kSlotCount * sizeof(double) + sizeof(float));
  return {plan.grid().plane_voxels() * kSumBytes, image_bytes, image_bytes, finish_bytes, finish_bytes};
}

}  // namespace recfourier::reference
