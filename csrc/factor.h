// The variance |x L|^2 of a score under a full covariance L L', and its gradient in L.
#pragma once

class Factor {
 public:
  Factor(const float* factor, Index columns) : factor_(columns, factor), sums_(columns) {}

  // How many floats `whitened` needs for each row.
  static Index width(Index columns) { return round_up(columns, kPanel); }

  void add_gradient(float* to) const { sums_.add_to_square(to); }

  // Writes X L to `whitened`, panel after panel, and each row's variance.
  void forward(const Tile& tile, float* whitened, float* variance) const {
    std::fill_n(variance, tile.height, 0.f);
    for (Index j = 0; j < tile.columns; j += kPanel) {
      for (Index row = 0; row < tile.height; row += kBlock) {
        Block z = {};
        const auto left = [&](Index k) { return tile.row(row) + j + k; };
        add_products(tile.columns - j, left, tile.columns, factor_.at(j, j), z);
        UNROLLED for (int r = 0; r < kBlock; ++r) {
          Vector squares{};
          UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
            store(whitened + j * tile.height + (row + r) * kPanel + v * kLanes, z[r][v]);
            squares += z[r][v] * z[r][v];
          }
          variance[row + r] += sum_lanes(squares);
        }
      }
    }
  }

  // Adds the lower half of 2 X' diag(slopes) X L to the gradient, over the given rows. The other
  // half follows by symmetry, and nobody needs it. This overwrites `whitened`.
  void backward(const Tile& tile, const std::vector<Index>& rows, const float* slopes,
                float* whitened) {
    const Index count = rows.size();
    for (Index j = 0; j < tile.columns && count; j += kPanel) {
      float* scaled = whitened + j * tile.height;
      for (Index k = 0; k < count; ++k) {
        for (int at = 0; at < kPanel; at += kLanes) {
          const Vector z = load(scaled + rows[k] * kPanel + at);
          store(scaled + k * kPanel + at, 2 * slopes[rows[k]] * z);
        }
      }
      for (Index i = j; i < tile.columns; i += kBlock) {
        Block sums = {};
        const auto left = [&](Index k) { return tile.row(rows[k]) + i; };
        add_products(count, left, 1, scaled, sums);
        add_block(sums_.at(i, j), sums);
      }
    }
  }

 private:
  Triangle factor_, sums_;
};

// Lists the rows whose share of the curvature is above `cutoff` times the tile's average. The
// others lie far from the decision boundary. A row with NaN is always listed.
inline void list_heavy_rows(Index count, const float* variance, const float* slopes, float cutoff,
                            std::vector<Index>& rows) {
  float total = 0;
  for (Index i = 0; i < count; ++i) total += std::abs(slopes[i]) * variance[i];
  const float least = cutoff * total / count;
  rows.clear();
  for (Index i = 0; i < count; ++i) {
    if (!(std::abs(slopes[i]) * variance[i] <= least)) rows.push_back(i);
  }
}
