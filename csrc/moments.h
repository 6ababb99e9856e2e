// The products of a tile with vectors of weights: X m, and X^2 v for independent weights.
#pragma once

// With kPowers = 1 it gives the scores' means. With 2 it gives their variances too.
template <int kPowers>
class Moments {
 public:
  // `count` scores in all, over every posterior. `height` is that of the tallest tile.
  Moments(Index count, Index columns, Index height)
      : count_(count),
        columns_(columns),
        width_(round_up(columns, kLanes)),
        height_(height),
        weights_(count * kPowers * width_),
        sums_(count * kPowers * width_) {}

  void set_weights(Index score, int power, const float* weights) {
    std::copy_n(weights, columns_, weights_.at(offset(score, power)));
  }

  void add_gradient(Index score, int power, float* to) const {
    add_floats(columns_, sums_.at(offset(score, power)), to);
  }

  // Writes moments[power][score][row].
  void forward(const Tile& tile, float* moments, Prefetcher& ahead) const {
    in_groups<kScoresAtOnce>(0, count_, [&](Index score, auto scores) {
      for (Index row = 0; row < tile.height; row += kRowsAtOnce) {
        dot_products<scores.value>(tile, row, score, moments, ahead);
      }
    });
  }

  // Adds each row, times its slopes[power][score][row], to the gradient.
  void backward(const Tile& tile, const float* slopes, Prefetcher& ahead) {
    in_groups<kRowsAtOnce>(0, width_ / kLanes, [&](Index vector, auto vectors) {
      in_groups<kScoresAtOnce>(0, count_, [&](Index score, auto scores) {
        add_rows<scores.value, vectors.value>(tile, vector * kLanes, score, slopes, ahead);
      });
    });
  }

 private:
  // The sums for so many scores and rows, and their operands, just fill the registers.
  static constexpr int kScoresAtOnce = (kRegisters == 32 ? 4 : 2) / kPowers;
  static constexpr int kRowsAtOnce = 4;

  Index offset(Index score, int power) const { return (score * kPowers + power) * width_; }
  Index place(Index score, int power) const { return (power * count_ + score) * height_; }

  template <int kScores>
  void dot_products(const Tile& tile, Index row, Index score, float* moments,
                    Prefetcher& ahead) const {
    Vector sums[kRowsAtOnce][kScores][kPowers] = {};
    Prefetcher own = ahead;  // a copy can live in registers
    const auto add = [&](Index j, Integers in_row) __attribute__((always_inline)) {
      UNROLLED for (int r = 0; r < kRowsAtOnce; ++r) {
        const Vector x = in_row ? load(tile.row(row + r) + j) : Vector{}, powers[] = {x, x * x};
        UNROLLED for (int s = 0; s < kScores; ++s) {
          UNROLLED for (int p = 0; p < kPowers; ++p) {
            sums[r][s][p] += powers[p] * load(weights_.at(offset(score + s, p) + j));
          }
        }
      }
      own.advance<kRowsAtOnce>();
    };
    const Index last = width_ - kLanes;
    for (Index j = 0; j < last; j += kLanes) add(j, ~Integers{});
    add(last, first_lanes(columns_ - last));
    ahead = own;
    UNROLLED for (int r = 0; r < kRowsAtOnce; ++r) {
      UNROLLED for (int s = 0; s < kScores; ++s) {
        UNROLLED for (int p = 0; p < kPowers; ++p) {
          moments[place(score + s, p) + row + r] = sum_lanes(sums[r][s][p]);
        }
      }
    }
  }

  // What lies past a row's end lands in the padding of the sums, which nobody reads.
  template <int kScores, int kVectors>
  void add_rows(const Tile& tile, Index j, Index score, const float* slopes, Prefetcher& ahead) {
    Vector sums[kVectors][kScores][kPowers] = {};
    Prefetcher own = ahead;
    for (Index row = 0; row < tile.count; ++row) {
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Vector x = load(tile.row(row) + j + v * kLanes), powers[] = {x, x * x};
        UNROLLED for (int s = 0; s < kScores; ++s) {
          UNROLLED for (int p = 0; p < kPowers; ++p) {
            sums[v][s][p] += powers[p] * slopes[place(score + s, p) + row];
          }
        }
      }
      own.advance<kVectors>();
    }
    ahead = own;
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      UNROLLED for (int s = 0; s < kScores; ++s) {
        UNROLLED for (int p = 0; p < kPowers; ++p) {
          add_to(sums_.at(offset(score + s, p) + j + v * kLanes), sums[v][s][p]);
        }
      }
    }
  }

  Index count_, columns_, width_, height_;
  Floats weights_, sums_;  // [score][power][width]
};
