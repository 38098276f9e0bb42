#include "engine/engine.hpp"

#include "bindings/common.hpp"

namespace extragrad {
namespace {

// The runs of a Python State, whose arrays have the shape (repeats, methods, ...).
template <class T>
struct Runs {
  Run<T> first;
  Index repeats, count;
  Index* step;

  Runs(const Engine<T>& engine, py::handle state) {
    const Job<T>& job = engine.job();
    const Recipe& recipe = job.plan.recipe;
    const Index stride = padded(job.op->dim()), memory = engine.memory_size();
    repeats = static_cast<Index>(py::len(state.attr("iterate")));
    require(repeats > 0, "there are no runs");
    count = repeats * job.plan.width;
    const auto vectors = [&](const char* name, bool needed) {
      return needed ? writable<T>(state.attr(name), count * stride) : nullptr;
    };
    constexpr Index ledger_size = sizeof(Ledger) / sizeof(double);
    first = {vectors("iterate", true),
             vectors("anchor", recipe.anchored()),
             vectors("anchor_value", recipe.anchored()),
             vectors("past", recipe.lookahead == Lookahead::past),
             vectors("sum", recipe.averaged),
             writable<double>(state.attr("memory"), count * memory),
             reinterpret_cast<Ledger*>(writable<double>(state.attr("ledger"), count * ledger_size)),
             stride,
             memory};
    step = writable<Index>(state.attr("position"), 1);
    require(*step >= 0, "steps are numbered from zero");
  }
};

template <class T>
std::shared_ptr<Engine<T>> make_engine(std::shared_ptr<Operator<T>> op,
                                       std::shared_ptr<Operator<T>> monitor,
                                       std::shared_ptr<Sampler> sampler, const Prox<T>* prox,
                                       py::handle metric, Lookahead lookahead, Index anchor_every,
                                       double mix, bool averaged, bool adaptive, Index review_every,
                                       bool whole, double whole_calls, Index width, Index repeats,
                                       Bits seed, Bits first_run) {
  require(op && sampler && width > 0 && repeats > 0,
          "an engine needs an operator, a sampler and runs");
  require(monitor && monitor->dim() == op->dim(), "the monitor has the wrong size");
  require(!prox || prox->dim == op->dim(), "the prox has the wrong size");
  require(lookahead != Lookahead::anchor || anchor_every > 0, "the recipe needs an anchor");
  require(review_every == 0 || (averaged && review_every > 0), "restarts need an average");
  const Plan<T> plan{{lookahead, anchor_every, mix, averaged, adaptive, review_every},
                     prox ? *prox : Prox<T>{},
                     metric.is_none() ? nullptr : borrow<T>(metric, padded(op->dim())),
                     whole,
                     sampler->batch(),
                     width,
                     repeats,
                     sampler->singles(),
                     sampler->unweighted()};
  return std::make_shared<Engine<T>>(
      Job<T>{op, monitor, sampler, plan, seed, first_run, whole_calls});
}

// `sizes` has the shape (steps or 1, methods, 2), and `records` (repeats, methods, slots, 3).
template <class T>
void advance(Engine<T>& engine, py::handle state, Index steps, Array<double> sizes, int threads,
             py::handle records, Index every, Index first_slot, py::handle solution) {
  const Runs<T> runs(engine, state);
  const Index width = engine.job().plan.width, now = *runs.step;
  const bool constant = sizes.size() == 2 * width;
  require(steps > 0 && threads > 0 && (constant || sizes.size() == 2 * width * steps),
          "every step needs its sizes");
  Records<T> kept;
  if (every > 0) {
    const Index slots = exactly<double>(records).shape(2);
    require(now / every + 1 >= first_slot && (now + steps) / every < first_slot + slots,
            "the records have too few slots");
    kept = {writable<double>(records, runs.count * slots * Records<T>::quantities), slots,
            first_slot, every,
            solution.is_none() ? nullptr : borrow<T>(solution, engine.job().op->dim())};
  }
  const auto* step_sizes = reinterpret_cast<const StepSize*>(sizes.data());
  py::gil_scoped_release unlocked;
  engine.advance({runs.first, now, steps, step_sizes, constant ? 0 : width, kept}, runs.repeats,
                 threads);
  // Counted here, so that Ctrl-C cannot come between the steps and their count.
  *runs.step += steps;
}

// Each step's two sizes, in shape (steps, 2), or None if a factor is negative or not finite.
py::object scheduled_sizes(Array<double> first, Array<double> second, double extrapolation,
                           double update) {
  const Index steps = first.size();
  require(second.size() == steps, "every step needs both factors");
  const double *const early = first.data(), *const late = second.data();
  for (const double* const values : {early, late}) {
    const auto factors = as_array(values, steps);
    if ((factors.abs() - factors).sum() != 0) return py::none();
  }
  Array<double> sizes({steps, Index{2}});
  auto* const out = reinterpret_cast<StepSize*>(sizes.mutable_data());
  for (Index k = 0; k < steps; ++k) out[k] = {extrapolation * early[k], update * late[k]};
  return sizes;
}

template <class T>
void define_engine(py::module_& module) {
  module.def("zeros", [](std::vector<Index> shape) {
    Index size = 1;
    for (const Index length : shape)
      require(length >= 0 && !__builtin_mul_overflow(size, length, &size), "bad shape");
    auto* buffer = new Buffer<T>(size);
    const py::capsule owner(buffer, [](void* held) { delete static_cast<Buffer<T>*>(held); });
    return Array<T>(shape, buffer->data(), owner);
  });

  local_class<Engine<T>>(module, "Engine")
      .def(py::init(&make_engine<T>), py::keep_alive<1, 2>(), py::keep_alive<1, 3>(),
           py::keep_alive<1, 4>(), py::keep_alive<1, 5>(), py::keep_alive<1, 6>())
      .def_property_readonly("memory_size", &Engine<T>::memory_size)
      .def("advance", &advance<T>)
      .def("points",
           [](Engine<T>& engine, py::handle state) {
             const Runs<T> runs(engine, state);
             const Index dim = engine.job().op->dim();
             Array<T> points({runs.repeats, engine.job().plan.width, dim});
             engine.share(runs.count, 1, false, [&](Worker<T>& worker, Index r) {
               std::copy_n(worker.point(runs.first[r]), dim, points.mutable_data() + r * dim);
             });
             return points;
           })
      .def("residuals", [](Engine<T>& engine, Array<T> points, int threads) {
        const Index dim = engine.job().op->dim(), count = points.size() / dim;
        require(points.ndim() == 2 && points.shape(1) == dim && count > 0 && threads > 0,
                "the points have the wrong shape");
        Array<double> residuals(count);
        double* const out = residuals.mutable_data();
        const T* const in = points.data();
        {
          py::gil_scoped_release unlocked;
          const Index each = std::min(engine.job().plan.widest_product(), ceil_div(count, threads));
          engine.share(ceil_div(count, each), threads, true, [&](Worker<T>& worker, Index task) {
            for (Index r = task * each; r < std::min(count, (task + 1) * each); ++r)
              worker.residuals().order(in + r * dim, out + r);
            worker.residuals().flush();
          });
        }
        return residuals;
      });
}

}  // namespace

void bind_engine(py::module_& float64, py::module_& float32) {
  float64.def("scheduled_sizes", &scheduled_sizes);
  define_engine<double>(float64);
  define_engine<float>(float32);
}

}  // namespace extragrad
