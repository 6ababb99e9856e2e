// The variance |x L|^2 of a score under a full covariance L L', and its gradient in L.
#pragma once

// L is lower triangular, and so is the part of the gradient that counts. Both are kept as panels
// of a few columns that begin at the diagonal, which halves the memory and the arithmetic.
class Factor {
 public:
  Factor(const float* factor, Index columns)
      : columns_(columns), panels_(offset(width(columns))), sums_(offset(width(columns))) {
    for (Index j = 0; j < columns; j += kPanel) {
      for (Index i = j; i < columns; ++i) {
        std::copy_n(factor + i * columns + j, entries(i, j), panels_.at(offset(i, j)));
      }
    }
  }

  // How many floats `whitened` needs for each row.
  static Index width(Index columns) { return round_up(columns, kPanel); }

  void add_gradient(float* to) const {
    for (Index j = 0; j < columns_; j += kPanel) {
      for (Index i = j; i < columns_; ++i) {
        const float* sums = sums_.at(offset(i, j));
        for (Index k = 0; k < entries(i, j); ++k) to[i * columns_ + j + k] += sums[k];
      }
    }
  }

  // Writes X L to `whitened`, panel after panel, and each row's variance.
  void forward(const Tile& tile, float* whitened, float* variance) const {
    std::fill_n(variance, tile.height, 0.f);
    for (Index j = 0; j < columns_; j += kPanel) {
      in_groups<kRowsAtOnce>(0, tile.height, [&](Index row, auto rows) {
        Vector z[rows.value][kVectors] = {};
        const auto left = [&](Index k, int r) { return tile.row(row + r)[j + k]; };
        add_products(columns_ - j, left, panels_.at(offset(j)), z);
        UNROLLED for (int r = 0; r < rows.value; ++r) {
          Vector squares{};
          UNROLLED for (int v = 0; v < kVectors; ++v) {
            store(whitened + j * tile.height + (row + r) * kPanel + v * kLanes, z[r][v]);
            squares += z[r][v] * z[r][v];
          }
          variance[row + r] += sum_lanes(squares);
        }
      });
    }
  }

  // Adds 2 X' diag(slopes) X L to the gradient, over the given rows. It overwrites `whitened`.
  void backward(const Tile& tile, const std::vector<Index>& rows, const float* slopes,
                float* whitened) {
    const Index count = rows.size();
    for (Index j = 0; j < columns_ && count; j += kPanel) {
      float* scaled = whitened + j * tile.height;
      for (Index k = 0; k < count; ++k) {
        for (int at = 0; at < kPanel; at += kLanes) {
          const Vector z = load(scaled + rows[k] * kPanel + at);
          store(scaled + k * kPanel + at, 2 * slopes[rows[k]] * z);
        }
      }
      in_groups<kRowsAtOnce>(j, columns_, [&](Index i, auto size) {
        Vector sums[size.value][kVectors] = {};
        const auto left = [&](Index k, int r) { return tile.row(rows[k])[i + r]; };
        add_products(count, left, scaled, sums);
        UNROLLED for (int r = 0; r < size.value; ++r) {
          UNROLLED for (int v = 0; v < kVectors; ++v) {
            add_to(sums_.at(offset(i + r, j) + v * kLanes), sums[r][v]);
          }
        }
      });
    }
  }

 private:
  static constexpr int kVectors = 3, kPanel = kVectors * kLanes;
  static constexpr int kRowsAtOnce = kRegisters / 4;

  // The inner loop of a matrix product: sums[r] += left(k, r) * panel[k], over k.
  template <int kRows, typename Left>
  static void add_products(Index count, Left left, const float* panel,
                           Vector (&sums)[kRows][kVectors]) {
    for (Index k = 0; k < count; ++k, panel += kPanel) {
      UNROLLED for (int r = 0; r < kRows; ++r) {
        UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[r][v] += left(k, r) * load(panel + v * kLanes);
        }
      }
    }
  }

  // Where the panel that starts at column j begins, and where its row i does.
  Index offset(Index j) const { return j * columns_ - j * (j - kPanel) / 2; }
  Index offset(Index i, Index j) const { return offset(j) + (i - j) * kPanel; }
  // How many of that row's entries are on or below the diagonal.
  static Index entries(Index i, Index j) { return std::min<Index>(kPanel, i - j + 1); }

  Index columns_;
  Floats panels_, sums_;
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
