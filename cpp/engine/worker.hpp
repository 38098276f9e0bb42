// One thread's share of the work: it draws, moves anchors, steps and records.
#pragma once

#include <cmath>

#include "engine/residuals.hpp"
#include "engine/restart.hpp"
#include "methods/adaptive.hpp"

namespace extragrad {

// What stays fixed for all the steps of a set of runs.
template <class T>
struct Job {
  std::shared_ptr<const Operator<T>> op;
  std::shared_ptr<const Operator<T>> monitor;  // for residuals: `op`, or a cheaper one with its F
  std::shared_ptr<const Sampler> sampler;
  Plan<T> plan;
  Bits seed, first_run;
  double whole_calls;  // the oracle calls that one evaluation of F counts for
};

// Where measurements go. Step k, a multiple of `every`, fills slot k / every - first_slot.
template <class T>
struct Records {
  enum Quantity { oracle_calls, residual, distance_sq, quantities };

  double* values = nullptr;                    // (runs, slots, quantities)
  Index slots = 0, first_slot = 0, every = 0;  // every is 0 for no records
  const T* solution = nullptr;

  double* at(Index run, Index slot) const { return values + (run * slots + slot) * quantities; }
};

// Runs are numbered repeat by repeat; a repeat has one run for each of the plan's `width` methods.
struct Group {
  Index first_repeat, repeats, first_method, methods;
};

template <class T>
struct Chunk {
  Run<T> runs;
  Index first_step, steps;
  const StepSize* sizes;
  Index size_stride;
  Records<T> records;
};

template <class T>
class Worker {
 public:
  explicit Worker(const Job<T>& job) : job_(job), recipe_(job.plan.recipe), dim_(job.op->dim()) {
    space_.scratch = Buffer<T>(
        std::max(job.op->scratch_size(job.plan.widest_product()), residuals_.scratch_size()));
    stepper_ = recipe_.adaptive ? std::make_unique<Adaptive<T>>(*job.op, job.plan, space_)
                                : job.op->stepper(job.plan, space_);
    draws_.resize(stepper_->preferred_bundles());
  }

  const Stepper<T>& stepper() const { return *stepper_; }
  Index memory_size() const { return stepper_->memory_size() + average_.memory_size(); }
  Residuals<T>& residuals() { return residuals_; }
  Team& team() { return space_.team; }

  void advance(const Chunk<T>& chunk, const Group& group) {
    const Index width = job_.plan.width, per_step = recipe_.draws_per_step();
    const Index first_run = group.first_repeat * width + group.first_method;
    const auto for_each_run = [&](auto body) {
      for (Index b = 0; b < group.repeats; ++b) {
        for (Index c = 0; c < group.methods; ++c) body(first_run + b * width + c, draws_[b]);
      }
    };
    // Draws come in blocks that stay in the first-level cache, unless they feed a large pool.
    const double entries =
        std::max(job_.plan.batch, 1.0) * double(per_step * std::min<Index>(group.repeats, 4));
    const Index block = std::max<Index>(1, static_cast<Index>(1024 / entries));
    const Records<T>& records = chunk.records;

    for (Index now = chunk.first_step, end = now + chunk.steps; now < end;) {
      const Index drawn_from = now, drawn_to = std::min(end, now + block);
      for (Index b = 0; b < group.repeats; ++b) {
        const Stream stream(job_.seed, job_.first_run + group.first_repeat + b);
        job_.sampler->fill(stream, now * per_step, (drawn_to - now) * per_step, draws_[b]);
      }
      while (now < drawn_to) {
        const Index stop =
            std::min({drawn_to, next_multiple(now, recipe_.anchor_every),
                      next_multiple(now, recipe_.review_every), next_multiple(now, records.every),
                      next_multiple(now, average_.carry_every())});
        const Index first_draw = (now - drawn_from) * per_step;
        for_each_run([&](Index r, const Draws& draws) {
          move_anchor(chunk.runs[r], now);
          if (now == 0 && chunk.runs.past) remember_first_value(chunk.runs[r], draws[0]);
        });
        const StepSize* sizes = chunk.sizes + (now - chunk.first_step) * chunk.size_stride;
        stepper_->advance({chunk.runs[first_run], group.repeats, width, group.methods,
                           draws_.data(), first_draw, per_step, now, stop - now,
                           sizes + group.first_method, chunk.size_stride});
        for_each_run([&](Index r, const Draws& draws) {
          Ledger& ledger = chunk.runs.ledger[r];
          const auto taken =
              Index(std::clamp(ledger.stopped_at - double(now), 0.0, double(stop - now)));
          const Index indices =
              draws.start[first_draw + taken * per_step] - draws.start[first_draw];
          ledger.oracle_calls += calls(indices * recipe_.calls_per_index());
          carry_sum(chunk.runs[r], stop);
          review(chunk.runs[r], stop, sizes[(stop - now - 1) * chunk.size_stride + r % width]);
        });
        if (records.every > 0 && stop % records.every == 0) {
          const Index slot = stop / records.every - records.first_slot;
          for_each_run(
              [&](Index r, const Draws&) { record(chunk.runs[r], records, records.at(r, slot)); });
          residuals_.flush();
        }
        now = stop;
      }
    }
  }

  // The run's answer so far: its average if it keeps one, unless a review found its iterate better.
  // Padded.
  const T* point(const Run<T>& run) {
    if (run.ledger->age == 0 && !run.sum) return run.iterate;
    stepper_->expand(run, point_.data(), value_.data());
    if (run.sum && run.ledger->averaged > 0 && !run.ledger->iterate_leads)
      average_.read(run, value_.data(), point_.data());
    return point_.data();
  }

 private:
  static Index next_multiple(Index step, Index every) {
    return every > 0 ? (step / every + 1) * every : std::numeric_limits<Index>::max();
  }

  double calls(Index indices) const {
    return double(indices) * (job_.plan.whole ? job_.whole_calls : 1);
  }

  // Moves the anchor to the iterate, if that is due before this step.
  void move_anchor(const Run<T>& run, Index step) {
    if (!recipe_.anchored() || step % recipe_.anchor_every != 0 || !run.ledger->running()) return;
    stepper_->settle(run);
    std::copy_n(run.iterate, run.stride, run.anchor);
    job_.op->mean({run.anchor, run.anchor_value}, space_);
    run.ledger->oracle_calls += job_.whole_calls;
  }

  void carry_sum(const Run<T>& run, Index step) {
    const Index every = average_.carry_every();
    if (every == 0 || step % every != 0 || !run.ledger->running()) return;
    stepper_->settle(run);
    average_.carry(run);
  }

  void review(const Run<T>& run, Index step, StepSize last) {
    if (recipe_.review_every == 0 || step % recipe_.review_every != 0) return;
    if (!run.ledger->running()) return;
    stepper_->settle(run);
    restarts_.review(run, recipe_.adaptive ? run.ledger->step : last.update, double(step));
    run.ledger->oracle_calls += Restarts<T>::evaluations * job_.whole_calls;
  }

  void remember_first_value(const Run<T>& run, const Draw& draw) {
    job_.op->evaluate(draw, {run.iterate, run.past}, space_);
    run.ledger->oracle_calls += calls(draw.size);
  }

  void record(const Run<T>& run, const Records<T>& records, double* out) {
    out[Records<T>::oracle_calls] = run.ledger->oracle_calls;
    out[Records<T>::residual] = out[Records<T>::distance_sq] = std::nan("");
    if (!run.ledger->running()) return;
    const T* x = point(run);
    residuals_.order(x, out + Records<T>::residual);
    if (!records.solution) return;
    const auto error = as_array(x, dim_) - as_array(records.solution, dim_);
    out[Records<T>::distance_sq] = error.template cast<double>().square().sum();
  }

  const Job<T>& job_;
  const Recipe& recipe_;
  Index dim_;
  Workspace<T> space_;
  std::unique_ptr<Stepper<T>> stepper_;
  Average<T> average_{recipe_, dim_};
  Restarts<T> restarts_{*job_.op, job_.plan, space_};
  std::vector<Draws> draws_;
  Buffer<T> point_{padded(dim_)}, value_{padded(dim_)};
  Residuals<T> residuals_{*job_.monitor, job_.plan, space_};
};

}  // namespace extragrad
