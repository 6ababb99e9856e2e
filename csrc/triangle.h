// Lower-triangular matrices, and the inner loop of every product with one.
#pragma once

// A block of a product is kBlock rows of one panel. Its sums and operands fill the registers.
constexpr int kPanelVectors = 3, kPanel = kPanelVectors * kLanes;
constexpr int kBlock = kLanes == 16 ? 8 : 4;
static_assert(kPanel % kBlock == 0 && kLanes % kBlock == 0);

using Block = Vector[kBlock][kPanelVectors];

// sums[r] += left(k)[r * stride] * (row k of the panel), for each k below `count`.
template <typename Left>
INLINED void add_products(Index count, Left left, Index stride, const float* panel, Block& sums) {
  for (Index k = 0; k < count; ++k, panel += kPanel) {
    const float* column = left(k);
    UNROLLED for (int r = 0; r < kBlock; ++r) {
      UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
        sums[r][v] += column[r * stride] * load(panel + v * kLanes);
      }
    }
  }
}

INLINED void add_block(float* panel, const Block& sums, float times = 1) {
  UNROLLED for (int r = 0; r < kBlock; ++r) {
    UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
      add_to(panel + r * kPanel + v * kLanes, times * sums[r][v]);
    }
  }
}

// It is kept as panels of a few columns, each of which begins at the diagonal. That halves the
// memory and the arithmetic. Rows of zeros pad it to whole blocks.
class Triangle {
 public:
  explicit Triangle(Index size)
      : size_(size), height_(round_up(size, kBlock)), floats_(start(round_up(size, kPanel))) {}

  // From the lower half of a square matrix.
  Triangle(Index size, const float* square) : Triangle(size) {
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j <= i; j += kPanel) {
        std::copy_n(square + i * size + j, entries(i, j), at(i, j));
      }
    }
  }

  void add_to_square(float* square) const {
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j <= i; j += kPanel) {
        add_floats(entries(i, j), at(i, j), square + i * size_ + j);
      }
    }
  }

  Index size() const { return size_; }
  Index height() const { return height_; }
  Index panels() const { return (size_ + kPanel - 1) / kPanel; }

  // The entry to the right follows, within a panel. The entry below is kPanel floats on.
  float* at(Index i, Index j) { return floats_.at(offset(i, j)); }
  const float* at(Index i, Index j) const { return floats_.at(offset(i, j)); }

 private:
  Index start(Index first) const { return first * height_ - first * (first - kPanel) / 2; }
  Index offset(Index i, Index j) const {
    const Index first = j - j % kPanel;
    return start(first) + (i - first) * kPanel + j - first;
  }
  // In row i of the panel that starts at column j, how many are on or below the diagonal.
  static Index entries(Index i, Index j) { return std::min<Index>(kPanel, i - j + 1); }

  Index size_, height_;
  Floats floats_;
};
