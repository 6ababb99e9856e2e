// The natural gradient's step on a factor L, whose twin is in pacbayes_jax/training/_geometry.py.
//
// With the slopes G, the symmetric matrix C = L' G is the gradient in the whitened covariance. The
// new whitened precision is I + rate C = T' T, with T lower triangular, and the new factor is
// L T^-1. Every matrix here is triangular or symmetric, so each product costs a sixth of a full
// one.
#pragma once

// Adds the sum of a[k][i + r] * b[k][panel j], over the rows k from `begin` down.
INLINED void add_column_products(const Triangle& a, Index i, const Triangle& b, Index j,
                                 Index begin, Block& sums) {
  if (begin >= a.size()) return;
  const float* columns = a.at(begin, i);
  const auto left = [&](Index k) { return columns + k * kPanel; };
  add_products(a.size() - begin, left, 1, b.at(begin, j), sums);
}

// Adds the sum of a[i + r][k] * b[k][panel j], over the columns k from j up to `end`.
INLINED void add_row_products(const Triangle& a, Index i, const Triangle& b, Index j, Index end,
                              Block& sums) {
  for (Index first = j; first < end; first += kPanel) {
    const float* rows = a.at(i, first);
    const auto left = [&](Index k) { return rows + k; };
    add_products(std::min<Index>(kPanel, end - first), left, kPanel, b.at(first, j), sums);
  }
}

// These two work on one row of a panel.
inline void subtract_row(float* row, float times, const float* other) {
  for (int at = 0; at < kPanel; at += kLanes) add_to(row + at, -times * load(other + at));
}

inline void scale_row(float* to, float times, const float* row) {
  for (int at = 0; at < kPanel; at += kLanes) store(to + at, times * load(row + at));
}

// One panel of the lower half of L' G.
inline void whiten(const Triangle& factor, const Triangle& slopes, Index j, Triangle& whitened) {
  for (Index i = j; i < factor.size(); i += kBlock) {
    Block sums = {};
    add_column_products(factor, i, slopes, j, i, sums);
    add_block(whitened.at(i, j), sums);
  }
}

// Cholesky's method from the last row up: finds T with T' T = shift I + rate C, if there is one.
inline bool factorise(const Triangle& whitened, float shift, float rate, Triangle& root) {
  const Index size = root.size();
  for (Index j = (root.panels() - 1) * kPanel; j >= 0; j -= kPanel) {
    for (Index i = root.height() - kBlock; i >= j; i -= kBlock) {
      const Index end = std::min(i + kBlock, size);
      for (Index r = i; r < end; ++r) scale_row(root.at(r, j), rate, whitened.at(r, j));
      Block sums = {};
      add_column_products(root, i, root, j, end, sums);
      add_block(root.at(i, j), sums, -1);
      for (Index r = end - 1; r >= i; --r) {
        float *row = root.at(r, j), *diagonal = root.at(r, r);
        for (Index k = r + 1; k < end; ++k) subtract_row(row, *root.at(k, r), root.at(k, j));
        if (r >= j + kPanel) {
          scale_row(row, 1 / *diagonal, row);
          continue;
        }
        const float pivot = std::sqrt(shift + *diagonal);
        if (!(pivot > 0)) return false;
        scale_row(row, 1 / pivot, row);
        *diagonal = pivot;
        std::fill(diagonal + 1, row + kPanel, 0.f);
      }
    }
  }
  return true;
}

// One panel of T^-1, and then of L T^-1. Both results must be 0 on entry.
inline void divide(const Triangle& factor, const Triangle& root, Index j, Triangle& inverse,
                   Triangle& quotient) {
  for (Index i = j; i < root.size(); i += kBlock) {
    const Index end = std::min(i + kBlock, root.size());
    Block sums = {};
    add_row_products(root, i, inverse, j, i, sums);
    add_block(inverse.at(i, j), sums, -1);
    for (Index r = i; r < end; ++r) {
      float* row = inverse.at(r, j);
      if (r < j + kPanel) row[r - j] += 1;
      for (Index k = i; k < r; ++k) subtract_row(row, *root.at(r, k), inverse.at(k, j));
      scale_row(row, 1 / *root.at(r, r), row);
    }
    Block products = {};
    add_row_products(factor, i, inverse, j, end, products);
    add_block(quotient.at(i, j), products);
  }
}

inline float step_factors(const FactorStep& step, const Threads& threads) {
  struct Work {
    Triangle factor, slopes, whitened, root, test, inverse, moved;
  };
  const Index d = step.columns;
  std::vector<Work> all;
  for (Index f = 0; f < step.count; ++f) {
    const Triangle zero(d), factor(d, step.factors + f * d * d), slopes(d, step.slopes + f * d * d);
    all.push_back({factor, slopes, zero, zero, zero, zero, zero});
  }
  // Small factors are not worth waking a thread for.
  const auto for_each = [&](Index each, const std::function<void(Work&, Index)>& work) {
    const auto one = [&](Index i) { work(all[i % step.count], i / step.count); };
    if (d > 2 * kPanel) return threads.for_each(each * step.count, one);
    for (Index i = 0; i < each * step.count; ++i) one(i);
  };
  const Index panels = all[0].factor.panels();
  for_each(panels, [&](Work& w, Index p) { whiten(w.factor, w.slopes, p * kPanel, w.whitened); });

  // Halves the rate until the precision keeps at least half its size in every direction.
  float rate = step.rate;
  for (;; rate /= 2) {
    if (!(rate > 1e-30f)) return 0;
    std::atomic<bool> too_far{false};
    for_each(2, [&](Work& w, Index is_test) {
      if (!factorise(w.whitened, is_test ? 0.5f : 1.f, rate, is_test ? w.test : w.root)) {
        too_far = true;
      }
    });
    if (!too_far) break;
  }

  for_each(panels,
           [&](Work& w, Index p) { divide(w.factor, w.root, p * kPanel, w.inverse, w.moved); });
  for (Index f = 0; f < step.count; ++f) all[f].moved.add_to_square(step.moved + f * d * d);
  return rate;
}
