// Shares a task's rows among XLA's own threads, so that it uses the cores that JAX may use.
#pragma once

#include <atomic>

#include "task.h"
#include "xla/ffi/api/ffi.h"

namespace pacbayes {

namespace ffi = xla::ffi;

// A part must be worth waking a thread for, and the parts' copies of the weights must stay small.
inline Index count_parts(const Task& task, Index threads) {
  constexpr double kLeastProducts = 250e3, kMostCopiedFloats = 1 << 27, kLeastRows = 64;
  const Posteriors& given = task.posteriors;
  const double rows = task.table.rows, columns = task.table.columns;
  const double weights = given.count * columns * (given.scores + given.factors * columns / 2);
  const double parts = std::min({static_cast<double>(threads), rows * weights / kLeastProducts,
                                 kMostCopiedFloats / (2 * weights), rows / kLeastRows});
  return parts > 1 ? static_cast<Index>(parts) : 1;
}

// The parts of one call. Whichever thread ends last adds up their sums, always in the same order,
// so the result does not depend on timing. No thread ever waits: XLA may run the parts one by one.
class Parts {
 public:
  Parts(const Task& task, Pass* pass, Index count)
      : task_(task), pass_(pass), sums_(count), running_(count) {}

  ffi::Future future() const { return ffi::Future(done_); }

  void run(Index part) {
    const Index count = sums_.size(), rows = task_.table.rows;
    try {
      sums_[part] = pass_(task_, rows * part / count, rows * (part + 1) / count);
    } catch (const std::bad_alloc&) {
      // The missing sums are reported by the last thread.
    }
    if (--running_ == 0) finish();
  }

 private:
  void finish() {
    for (auto& sums : sums_) {
      if (!sums) {
        return done_.SetError({ffi::ErrorCode::kResourceExhausted, "Out of memory in the kernel"});
      }
      sums->add_to_results();
      sums.reset();
    }
    done_.SetAvailable();
  }

  const Task task_;
  Pass* const pass_;
  std::vector<std::unique_ptr<Sums>> sums_;
  std::atomic<Index> running_;
  ffi::Promise done_;
};

inline ffi::Future run_in_parts(ffi::ThreadPool& pool, Pass* pass, const Task& task) {
  const Index count = count_parts(task, pool.num_threads());
  const auto parts = std::make_shared<Parts>(task, pass, count);
  ffi::Future future = parts->future();
  for (Index part = 1; part < count; ++part) pool.Schedule([parts, part] { parts->run(part); });
  parts->run(0);
  return future;
}

}  // namespace pacbayes
