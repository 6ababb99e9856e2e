// Shares work among XLA's own threads, so that the kernel uses the cores that JAX may use.
#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>

#include "task.h"
#include "xla/ffi/api/ffi.h"

namespace pacbayes {

// A loop whose turns any thread may take. The caller takes turns too, and then waits only for
// those that are under way. So it cannot deadlock, even if XLA has no thread to spare.
class SharedLoop {
 public:
  SharedLoop(Index count, const std::function<void(Index)>& work) : count_(count), work_(work) {}

  // A thread that comes after the loop has ended finds no turn, and touches nothing else.
  void take_turns() {
    for (Index i = next_++; i < count_; i = next_++) {
      std::exception_ptr failure;
      try {
        work_(i);
      } catch (...) {
        failure = std::current_exception();
      }
      const std::lock_guard lock(mutex_);
      if (failure) failure_ = failure;
      if (++done_ == count_) ended_.notify_one();
    }
  }

  void finish() {
    take_turns();
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return done_ == count_; });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const Index count_;
  const std::function<void(Index)>& work_;
  std::atomic<Index> next_{0};
  std::mutex mutex_;  // guards the rest
  Index done_ = 0;
  std::exception_ptr failure_;
  std::condition_variable ended_;
};

inline Threads threads_of(xla::ffi::ThreadPool& pool) {
  const Index threads = std::max<Index>(pool.num_threads(), 1);
  const auto for_each = [&pool, threads](Index count, const std::function<void(Index)>& work) {
    const auto loop = std::make_shared<SharedLoop>(count, work);
    for (Index i = 1; i < std::min(count, threads); ++i) {
      pool.Schedule([loop] { loop->take_turns(); });
    }
    loop->finish();
  };
  return {threads, for_each};
}

}  // namespace pacbayes
