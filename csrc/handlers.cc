// What XLA calls. Each handler checks its buffers and describes them as a task.
// pacbayes_jax/kernel/_calls.py is the other side.
#include <stdexcept>
#include <string>

#include "task.h"
#include "threads.h"
#include "xla/ffi/api/ffi.h"

namespace pacbayes {
namespace {

using Numbers = ffi::Buffer<ffi::F32>;
using Flags = ffi::BufferR1<ffi::PRED>;
using Result = ffi::ResultBuffer<ffi::F32>;
using Shape = std::initializer_list<Index>;

// The passes that this processor can run, from the narrowest vectors to the widest.
const std::vector<Pass*>& passes() {
  static const std::vector<Pass*> found = [] {
    std::vector<Pass*> usable = {portable::run};
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return usable;
    usable.push_back(avx2::run);
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      usable.push_back(avx512::run);
    }
#endif
    return usable;
  }();
  return found;
}

void require(bool holds, const std::string& what) {
  if (!holds) throw std::invalid_argument("The kernel cannot take this " + what);
}

template <typename Buffer>
bool has_shape(const Buffer& buffer, Shape shape) {
  const auto found = buffer.dimensions();
  return std::equal(found.begin(), found.end(), shape.begin(), shape.end());
}

Table table_of(ffi::AnyBuffer X) {
  const auto shape = X.dimensions();
  require(shape.size() == 2 && shape[1] > 0, "shape of X");
  const auto as = [&](auto entry) {
    return Table{static_cast<const decltype(entry)*>(X.untyped_data()), shape[0], shape[1]};
  };
  switch (X.element_type()) {
    case ffi::S32:
      return as(std::int32_t{});
    case ffi::S16:
      return as(std::int16_t{});
    case ffi::S8:
      return as(std::int8_t{});
    case ffi::U8:
    case ffi::PRED:
      return as(std::uint8_t{});
    default:
      require(X.element_type() == ffi::F32, "type of X");
      return as(float{});
  }
}

Posteriors posteriors_of(const Table& table, Numbers mean, Numbers spread) {
  require(mean.dimensions().size() == 3, "mean");
  const Index count = mean.dimensions()[0], scores = mean.dimensions()[1], d = table.columns;
  require(scores > 0 && has_shape(mean, {count, scores, d}), "mean");
  const bool diagonal = has_shape(spread, {count, scores, d});
  const Index factors = diagonal ? 0 : has_shape(spread, {count, 1, d, d}) ? 1 : scores;
  require(diagonal || has_shape(spread, {count, factors, d, d}), "spread");
  return {count, scores, factors, mean.typed_data(), spread.typed_data(), nullptr};
}

PerRow per_row(const Task& task, Numbers numbers) {
  const Index rows = task.table.rows;
  if (has_shape(numbers, {1, rows})) return {numbers.typed_data(), 0};
  require(has_shape(numbers, {task.posteriors.count, rows}), "column");
  return {numbers.typed_data(), rows};
}

const bool* per_posterior(const Task& task, Flags flags) {
  require(has_shape(flags, {task.posteriors.count}), "flag");
  return flags.typed_data();
}

float* per_score(const Task& task, Index each, Numbers numbers) {
  require(has_shape(numbers, {task.posteriors.count, each, task.table.rows}), "moment");
  return numbers.typed_data();
}

float* zeroed(Result sums, std::size_t size) {
  require(sums->element_count() == size, "result");
  std::fill_n(sums->typed_data(), size, 0.f);
  return sums->typed_data();
}

// Empty results ask for no gradient.
Gradient gradient_of(Numbers mean, Numbers spread, float cutoff, Result by_mean, Result by_spread) {
  if (by_mean->element_count() == 0) return {};
  return {zeroed(by_mean, mean.element_count()), zeroed(by_spread, spread.element_count()), cutoff};
}

// What every handler is called with.
struct Call {
  ffi::ThreadPool pool;
  std::int32_t instructions;
  ffi::AnyBuffer X;
  Numbers mean, spread;
  Flags skipped;

  // Runs the task that `complete` fills in. No exception may reach XLA.
  template <typename Complete>
  ffi::Future run(Complete complete) {
    try {
      require(instructions >= 0 && instructions < static_cast<int>(passes().size()), "processor");
      const Table table = table_of(X);
      Task task{table, posteriors_of(table, mean, spread), {}, {}};
      task.posteriors.skipped = per_posterior(task, skipped);
      complete(task);
      return run_in_parts(pool, passes()[instructions], task);
    } catch (const std::exception& error) {
      ffi::Promise failed;
      ffi::Future future(failed);
      failed.SetError(ffi::Error::InvalidArgument(error.what()));
      return future;
    }
  }
};

auto bind_call() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::ThreadPool>()
      .Attr<std::int32_t>("instructions")
      .Arg<ffi::AnyBuffer>()
      .Arg<Numbers>()
      .Arg<Numbers>()
      .Arg<Flags>();
}

ffi::Future sum_errors(ffi::ThreadPool pool, std::int32_t instructions, ffi::AnyBuffer X,
                       Numbers mean, Numbers spread, Flags skipped, Numbers labels, Numbers weights,
                       Flags relaxed, float margin, float cutoff, Result totals, Result by_mean,
                       Result by_spread) {
  return Call{pool, instructions, X, mean, spread, skipped}.run([&](Task& task) {
    const PerRow given = weights.element_count() ? per_row(task, weights) : PerRow{nullptr, 0};
    task.action = SumErrors{per_row(task, labels), given, per_posterior(task, relaxed), margin,
                            zeroed(totals, 2 * task.posteriors.count)};
    task.gradient = gradient_of(mean, spread, cutoff, by_mean, by_spread);
  });
}

ffi::Future moments(ffi::ThreadPool pool, std::int32_t instructions, ffi::AnyBuffer X, Numbers mean,
                    Numbers spread, Flags skipped, Result means, Result variances) {
  return Call{pool, instructions, X, mean, spread, skipped}.run([&](Task& task) {
    const Posteriors& given = task.posteriors;
    task.action = WriteMoments{per_score(task, given.scores, *means),
                               per_score(task, given.variances(), *variances)};
    // Nothing else would write to a skipped posterior's moments.
    zeroed(means, means->element_count());
    zeroed(variances, variances->element_count());
  });
}

ffi::Future pull_back(ffi::ThreadPool pool, std::int32_t instructions, ffi::AnyBuffer X,
                      Numbers mean, Numbers spread, Flags skipped, Numbers by_means,
                      Numbers by_variances, float cutoff, Result by_mean, Result by_spread) {
  return Call{pool, instructions, X, mean, spread, skipped}.run([&](Task& task) {
    const Posteriors& given = task.posteriors;
    task.action = ReadSlopes{per_score(task, given.scores, by_means),
                             per_score(task, given.variances(), by_variances)};
    task.gradient = gradient_of(mean, spread, cutoff, by_mean, by_spread);
  });
}

}  // namespace
}  // namespace pacbayes

using namespace pacbayes;

#pragma GCC visibility push(default)

extern "C" int pacbayes_instruction_sets() { return static_cast<int>(passes().size()); }

XLA_FFI_DEFINE_HANDLER_SYMBOL(pacbayes_sum_errors, sum_errors,
                              bind_call()
                                  .Arg<Numbers>()
                                  .Arg<Numbers>()
                                  .Arg<Flags>()
                                  .Attr<float>("margin")
                                  .Attr<float>("cutoff")
                                  .Ret<Numbers>()
                                  .Ret<Numbers>()
                                  .Ret<Numbers>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(pacbayes_moments, moments, bind_call().Ret<Numbers>().Ret<Numbers>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    pacbayes_pull_back, pull_back,
    bind_call().Arg<Numbers>().Arg<Numbers>().Attr<float>("cutoff").Ret<Numbers>().Ret<Numbers>());

#pragma GCC visibility pop
