// Threads that share the products of one run, inside one long parallel region.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "support/parallel.hpp"

namespace extragrad {

// The leader offers each helper a fixed slice of the tasks, so a slice stays in one core's cache,
// and takes back any slice not yet started. A team that loses a core thus slows to the speed of
// one thread instead of waiting at a barrier.
class Team {
 public:
  // Runs body() with helpers on call. Outside it, share() is a plain loop.
  template <class Body>
  void lead(int threads, Body body) {
    if (threads <= 1) return body();
    mail_ = std::vector<Mailbox>(threads);
    disbanded_.store(false);
    on_threads(threads, [&](int rank) {
      if (rank > 0) return serve(rank);
      struct Farewell {
        Team& team;
        ~Farewell() { team.disband(); }
      } farewell{*this};
      size_ = threads;
      body();
    });
  }

  int size() const { return size_; }

  // Calls task(i) for each i < tasks, in no fixed order. Tasks must not throw.
  template <class Task>
  void share(Index tasks, const Task& task) {
    // A long pass starts where the last one ended, on the data that is still in cache.
    backwards_ = !backwards_ && tasks >= 8;
    hand_out(tasks, backwards_ ? Order::backwards : Order::forwards, false, task);
  }

  enum class Order { forwards, backwards };

  // The same, but dealt out like cards, so that tasks end about in the given order.
  template <class Task>
  void deal(Index tasks, Order order, const Task& task) {
    hand_out(tasks, order, true, task);
  }

 private:
  struct Slice {
    Index first, count, stride;
  };
  using Call = void (*)(const void*, Slice);
  using Clock = std::chrono::steady_clock;
  enum Stage { idle, offered, taken };

  struct alignas(128) Mailbox {
    std::atomic<Stage> stage{idle};
    Call call = nullptr;
    const void* closure = nullptr;
    Slice slice{};

    bool take() {
      Stage expected = offered;
      if (stage.load(std::memory_order_relaxed) != offered ||
          !stage.compare_exchange_strong(expected, taken, std::memory_order_acquire))
        return false;
      call(closure, slice);
      stage.store(idle, std::memory_order_release);
      return true;
    }
  };

  template <class Task>
  void hand_out(Index tasks, Order order, bool dealt, const Task& task) {
    const auto call = [](const void* closure, Slice slice) {
      for (Index k = 0; k < slice.count; ++k)
        (*static_cast<const Task*>(closure))(slice.first + k * slice.stride);
    };
    if (size_ == 1 || tasks == 1) return call(&task, in_order({0, tasks, 1}, order));
    dispatch(call, &task, tasks, order, dealt);
  }

  static Slice in_order(Slice slice, Order order) {
    if (order == Order::forwards) return slice;
    return {slice.first + (slice.count - 1) * slice.stride, slice.count, -slice.stride};
  }

  void dispatch(Call call, const void* closure, Index tasks, Order order, bool dealt) {
    const int size = static_cast<int>(std::min<Index>(size_, tasks));
    // The leader's slice is the largest, since it starts first.
    const auto slice_of = [&](int rank) {
      if (dealt) return in_order({rank, ceil_div(tasks - rank, size), size}, order);
      const Index first = ceil_div(tasks * rank, size);
      return in_order({first, ceil_div(tasks * (rank + 1), size) - first, 1}, order);
    };
    for (int rank = 1; rank < size; ++rank) {
      Mailbox& box = mail_[rank];
      box.call = call;
      box.closure = closure;
      box.slice = slice_of(rank);
      box.stage.store(offered, std::memory_order_release);
    }
    const auto started = Clock::now();
    call(closure, slice_of(0));
    for (int rank = 1; rank < size; ++rank) {
      if (!mail_[rank].take()) await(mail_[rank], started);
    }
  }

  // A helper that keeps the leader waiting has lost its core, and would do so again.
  void await(const Mailbox& box, Clock::time_point started) {
    const auto finished = Clock::now();
    int spins = 0;
    while (box.stage.load(std::memory_order_acquire) != idle) relax(spins);
    if (spins >= spins_per_yield &&
        Clock::now() - finished > 2 * (finished - started) + std::chrono::milliseconds(1))
      disband();
  }

  void serve(int rank) {
    for (int spins = 0; !disbanded_.load(std::memory_order_relaxed);) {
      if (mail_[rank].take()) spins = 0;
      relax(spins);
    }
  }

  void disband() {
    size_ = 1;
    disbanded_.store(true);
  }

  static constexpr int spins_per_yield = 4096;
  static void relax(int& spins) {
    if (++spins < 2 * spins_per_yield) return;
    spins = spins_per_yield;
    std::this_thread::yield();
  }

  int size_ = 1;
  bool backwards_ = true;
  std::vector<Mailbox> mail_;
  alignas(128) std::atomic<bool> disbanded_{true};
};

}  // namespace extragrad
