// What the kernel computes. This is all that the handlers and the vector code share.
//
// The standard headers are all included here, before any file turns on wider instructions. Their
// inline functions are shared between files, so they must run on every processor.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iterator>
#include <limits>
#include <memory>
#include <new>
#include <type_traits>
#include <variant>
#include <vector>

namespace pacbayes {

using Index = std::int64_t;

// The matrix X, row by row, in the type that the user gave it.
struct Table {
  std::variant<const float*, const std::int32_t*, const std::int16_t*, const std::int8_t*,
               const std::uint8_t*>
      data;
  Index rows, columns;
};

// A batch of Gaussians over the weights of a linear model. Two classes have one score for each
// row, and more classes have a score each.
struct Posteriors {
  Index count, scores;
  Index factors;        // 0 if the weights are independent; else 1 if shared, or one for each score
  const float* mean;    // [count][scores][columns]
  const float* spread;  // variances like the mean, or factors [count][factors][columns][columns]
  const bool* skipped;  // [count], or null. A skipped posterior costs nothing, and its sums are 0.

  Index variances() const { return factors ? factors : scores; }
};

// A number for each posterior and row. The stride is 0 if the posteriors share their numbers.
struct PerRow {
  const float* data;
  Index stride;

  const float* of(Index posterior) const { return data + posterior * stride; }
};

// Sums each row's chance of an error, times its weight.
struct SumErrors {
  PerRow labels;
  PerRow weights;       // all 1 if the data is null
  const bool* relaxed;  // [count]: whether the surrogate is the convex one
  float margin;         // a score must win by so many times its row's length
  float* totals;        // [count][2]: the surrogate, and the error
};

// Writes out each score's mean and variance.
struct WriteMoments {
  float* mean;      // [count][scores][rows]
  float* variance;  // [count][variances][rows]
};

// Reads the slopes of any loss in those moments, to carry them back to the weights.
struct ReadSlopes {
  const float* by_mean;
  const float* by_variance;
};

// Shaped like the posteriors' mean and spread. Both are null if no gradient is wanted.
struct Gradient {
  float* by_mean = nullptr;
  float* by_spread = nullptr;
  // A factor's gradient leaves out the rows that weigh less than this share of the average row.
  float cutoff = 0;
};

struct Task {
  Table table;
  Posteriors posteriors;
  std::variant<SumErrors, WriteMoments, ReadSlopes> action;
  Gradient gradient;
};

// The natural gradient's step on the factors of one full covariance.
struct FactorStep {
  Index count, columns;
  const float* factors;  // [count][columns][columns]
  const float* slopes;   // likewise: the objective's gradient in them
  float rate;
  float* moved;  // likewise, and all 0 on entry
};

struct Threads {
  Index count;
  // Calls work(i) for each i below the first argument, in any order, and returns when all are done.
  std::function<void(Index, const std::function<void(Index)>& work)> for_each;
};

// Each instruction set has its own copy of the vector code.
struct InstructionSet {
  void (*run_pass)(const Task&, const Threads&);
  float (*step_factors)(const FactorStep&, const Threads&);  // returns the rate that it used
};

extern const InstructionSet kPortable, kAvx2, kAvx512;

}  // namespace pacbayes
