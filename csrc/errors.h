// A row's chance of an error and its slopes, with a row in each lane. These are the formulas of
// pacbayes_jax/risks/_linear.py, which the tests compare them with.
#pragma once

// What a vector of rows brings besides its scores.
struct Examples {
  Index row;  // in the tile
  Vector label, weight;
  Vector handicap;  // by how much the right score must win
};

struct Losses {
  Vector surrogate, error;
};

// 1 where a row is sound. A product with this makes the value and the slopes NaN elsewhere.
inline Vector one_or_nan(Integers sound) {
  return sound ? splat(1) : splat(std::numeric_limits<float>::quiet_NaN());
}

inline Integers is_finite(Vector x) { return x - x == 0; }

// A score with no variance is certain. Its std reads 1, which keeps the slopes finite.
inline Vector std_of(Vector variance) { return square_root(variance == 0 ? splat(1) : variance); }

// Two classes, told apart by the sign of one score.
inline Losses sign_errors(const Examples& rows, const Scores& scores, bool relaxed) {
  const Vector variance = load(scores.variance + rows.row), sign = 2 * rows.label - 1;
  const Vector margin = sign * load(scores.mean + rows.row) - rows.handicap;
  const Integers labelled = (rows.label == 0) | (rows.label == 1), certain = variance == 0;
  const Vector weight = rows.weight * one_or_nan(labelled & is_finite(margin + 0 * variance));
  const Vector inverse_std = 1 / std_of(variance), z = margin * inverse_std;
  const Normal normal = normal_at(z);

  const Vector error = certain ? (margin <= 0 ? splat(1) : Vector{}) : normal.tail;
  Vector surrogate = error, density = certain ? Vector{} : normal.density;
  if (relaxed) {
    surrogate = z < 0 ? 0.5f - kPeakDensity * z : surrogate;
    density = z < 0 ? splat(kPeakDensity) : density;
  }
  const Vector by_margin = -weight * density * inverse_std;
  const Vector by_variance = -0.5f * by_margin * margin * inverse_std * inverse_std;
  store(scores.by_mean + rows.row, sign * by_margin);
  store(scores.by_variance + rows.row, certain ? 0 * weight : by_variance);
  return {weight * surrogate, weight * error};
}

// More classes: the chance that a rival's score beats the right one, by Gauss-Hermite quadrature
// over the right one.
class ClassErrors {
 public:
  explicit ClassErrors(Index classes) : rivals_(classes) {}

  Losses operator()(const Examples& rows, const Scores& scores) {
    const Index classes = rivals_.size();
    const auto mean = [&](Index k) { return load(scores.mean + k * scores.stride + rows.row); };
    const auto at = [&](Index k) { return k * scores.variance_stride + rows.row; };

    Vector own_mean{}, own_variance{}, zero_if_finite{};
    Integers labelled{}, uncertain{};
    for (Index k = 0; k < classes; ++k) {
      const Vector variance = load(scores.variance + at(k));
      const Integers right = rivals_[k].is_right = rows.label == static_cast<float>(k);
      own_mean = right ? mean(k) : own_mean;
      own_variance = right ? variance : own_variance;
      labelled |= right;
      uncertain |= variance != 0;
      zero_if_finite += 0 * mean(k) + 0 * variance;
      rivals_[k].inverse_std = 1 / std_of(variance);
      store(scores.by_variance + at(k), Vector{});
    }
    const Vector own_std = std_of(own_variance);
    for (Index k = 0; k < classes; ++k) {
      Rival& rival = rivals_[k];
      rival.lead = (own_mean - std::sqrt(2.f) * rows.handicap - mean(k)) * rival.inverse_std;
      rival.ratio = own_std * rival.inverse_std;
    }
    const Vector error = integrate();

    // If every score is certain the row is all zeros, and a tie is an error.
    const Vector weight = rows.weight * one_or_nan(labelled & (zero_if_finite == 0));
    const Vector scale = uncertain ? weight : 0 * weight;
    Vector by_own_mean{}, by_own_std{};
    for (const Rival& rival : rivals_) {
      by_own_mean += rival.by_lead * rival.inverse_std;
      by_own_std += rival.by_ratio * rival.inverse_std;
    }
    for (Index k = 0; k < classes; ++k) {
      const Rival& rival = rivals_[k];
      const Vector by_log_std = -(rival.by_lead * rival.lead + rival.by_ratio * rival.ratio);
      const Vector by_mean = rival.is_right ? by_own_mean : -rival.by_lead * rival.inverse_std;
      const Vector by_std = rival.is_right ? by_own_std : by_log_std * rival.inverse_std;
      const Vector by_variance = 0.5f * by_std * rival.inverse_std;
      store(scores.by_mean + k * scores.stride + rows.row, scale * by_mean);
      const Integers certain = load(scores.variance + at(k)) == 0;
      add_to(scores.by_variance + at(k), scale * (certain ? Vector{} : by_variance));
    }
    const Vector loss = weight * (uncertain ? error : splat(1));
    return {loss, loss};
  }

 private:
  // When the right score is t stds above its mean, this class wins with the chance
  // Phi(-(lead + t ratio)). The right class has an entry too, and never wins.
  struct alignas(sizeof(Vector)) Rival {
    Integers is_right;
    Vector inverse_std, lead, ratio;
    Vector by_lead, by_ratio;
    Vector hazard;  // at the current node: the density over the chance of losing
  };

  // Returns the error, and leaves its slopes in the rivals.
  Vector integrate() {
    // The positive half of the 16-point rule for the standard normal.
    constexpr float kNodes[] = {0.38676060f, 1.16382910f, 1.95198035f, 2.76024505f,
                                3.60087362f, 4.49295530f, 5.47222571f, 6.63087820f};
    constexpr float kMasses[] = {2.86568521e-1f, 1.58338373e-1f, 4.72847524e-2f, 7.26693760e-3f,
                                 5.25984927e-4f, 1.53000322e-5f, 1.30947322e-7f, 1.49781472e-10f};
    constexpr float kBelowOne = 1 - std::numeric_limits<float>::epsilon();
    for (Rival& rival : rivals_) rival.by_lead = rival.by_ratio = Vector{};
    Vector error{};
    for (std::size_t node = 0; node < 2 * std::size(kNodes); ++node) {
      const float t = node % 2 ? kNodes[node / 2] : -kNodes[node / 2], mass = kMasses[node / 2];
      // These add up to 1, but each keeps its own accuracy when it is small.
      Vector beaten{}, unbeaten = splat(1);
      for (Rival& rival : rivals_) {
        const Normal normal = normal_at(rival.lead + t * rival.ratio);
        const Vector wins = rival.is_right ? Vector{} : kBelowOne * normal.tail;
        rival.hazard = rival.is_right ? Vector{} : normal.density / (1 - wins);
        beaten += unbeaten * wins;
        unbeaten *= 1 - wins;
      }
      error += mass * beaten;
      for (Rival& rival : rivals_) {
        const Vector slope = -mass * unbeaten * rival.hazard;
        rival.by_lead += slope;
        rival.by_ratio += t * slope;
      }
    }
    return error;
  }

  std::vector<Rival> rivals_;
};
