// Vectors of kLanes floats, in the syntax that GCC and Clang share.
#pragma once

// An array of sums stays in registers only if its loops are unrolled and its functions inlined.
#define UNROLLED _Pragma("GCC unroll 16")
#define INLINED inline __attribute__((always_inline))

template <typename T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};
using Vector = VectorOf<float, kLanes>::Type;
using Integers = VectorOf<std::int32_t, kLanes>::Type;  // a comparison gives -1 or 0 in each lane

inline Vector splat(float value) { return value - Vector{}; }

inline Vector load(const float* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

inline void store(float* to, Vector vector) { std::memcpy(to, &vector, sizeof vector); }

inline void add_to(float* to, Vector vector) { store(to, load(to) + vector); }

inline void add_floats(Index count, const float* from, float* to) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) add_to(to + i, load(from + i));
  for (; i < count; ++i) to[i] += from[i];
}

// Reads no more than `count` floats. The other lanes are 0.
inline Vector load_first(Index count, const float* from) {
  if (count >= kLanes) return load(from);
  float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load(lanes);
}

// True in the first `count` lanes.
inline Integers first_lanes(Index count) {
  constexpr float kPlaces[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kPlaces) < static_cast<float>(count);
}

template <int kCount = kLanes>
float sum_lanes(typename VectorOf<float, kCount>::Type vector) {
  if constexpr (kCount == 4) {
    return (vector[0] + vector[2]) + (vector[1] + vector[3]);
  } else {
    typename VectorOf<float, kCount / 2>::Type halves[2];
    std::memcpy(halves, &vector, sizeof halves);
    return sum_lanes<kCount / 2>(halves[0] + halves[1]);
  }
}

inline Vector square_root(Vector vector) {
  Vector root{};
  for (int lane = 0; lane < kLanes; ++lane) root[lane] = std::sqrt(vector[lane]);
  return root;
}

inline Index round_up(Index count, Index step) { return (count + step - 1) / step * step; }

// Covers [begin, end) by calls of fn(start, size). The size is a constant, kMost or else smaller,
// so that fn can keep that many sums in registers.
template <int kMost, typename Fn>
void in_groups(Index begin, Index end, Fn fn) {
  for (; begin + kMost <= end; begin += kMost) fn(begin, std::integral_constant<int, kMost>{});
  if constexpr (kMost > 1) in_groups<(kMost + 1) / 2>(begin, end, fn);
}

// Floats that start as 0, on a boundary of the cache's lines.
class Floats {
 public:
  explicit Floats(Index size) : lines_(size / kLineFloats + 1) {}
  float* at(Index i) { return reinterpret_cast<float*>(lines_.data()) + i; }
  const float* at(Index i) const { return reinterpret_cast<const float*>(lines_.data()) + i; }

  static constexpr int kLineFloats = 16;

 private:
  struct alignas(kLineFloats * sizeof(float)) Line {
    float floats[kLineFloats];
  };
  std::vector<Line> lines_;
};
