// The standard normal's density and tail, for a vector of points at once.
#pragma once

constexpr float kPeakDensity = 0.398942280f;  // 1 / sqrt(2 pi)

template <int kCount>
Vector polynomial(const float (&highest_first)[kCount], Vector x) {
  Vector value = splat(highest_first[0]);
  for (int i = 1; i < kCount; ++i) value = value * x + highest_first[i];
  return value;
}

// e^x for x from -87 to 0, as 2^k e^r with a whole k and a small r.
inline Vector exponential(Vector x) {
  constexpr float kLog2E = 1.44269504f, kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  constexpr float kTaylor[] = {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
  const Integers power = __builtin_convertvector(x * kLog2E - 0.5f, Integers);
  const Vector k = __builtin_convertvector(power, Vector);
  const Vector r = x - k * kLn2High - k * kLn2Low;
  return polynomial(kTaylor, r) * reinterpret_cast<Vector>((power + 127) << 23);
}

struct Normal {
  Vector density;  // phi(z)
  Vector tail;     // Phi(-z), which keeps its relative accuracy when it is tiny
};

// NaN counts as a point far out, so the caller must look for it.
inline Normal normal_at(Vector z) {
  constexpr float kFar = 13;  // beyond this, the tail is too small for a float
  // A least-squares fit of tail / (t density) as a polynomial in t, good to 1.5e-7 up to kFar.
  constexpr float kMills[] = {0.0915476695f, -0.402637535f, 0.531583848f, -0.147322168f,
                              0.328775816f,  0.248538444f,  0.302980519f, 0.299847555f};
  const Vector distance = z < 0 ? -z : z;
  const Vector x = distance < kFar ? distance : splat(kFar);
  const Vector density = distance < kFar ? kPeakDensity * exponential(-0.5f * x * x) : Vector{};
  const Vector t = 1 / (1 + 0.3f * x);
  const Vector beyond = x == 0 ? splat(0.5f) : density * t * polynomial(kMills, t);
  return {density, z < 0 ? 1 - beyond : beyond};
}
