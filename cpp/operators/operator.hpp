// A finite sum F = (1/n) sum F_i.
#pragma once

#include <memory>
#include <vector>

#include "methods/stepper.hpp"
#include "storage/columns.hpp"

namespace extragrad {

// Immutable, so any number of threads may share it. All vectors are padded.
template <class T>
class Operator {
 public:
  using Scalar = T;

  Operator(Index n, Index dim) : n_(n), dim_(dim) {}
  virtual ~Operator() = default;

  Index n() const { return n_; }
  Index dim() const { return dim_; }

  // out = F_xi(in) for each column. The draw may be empty, or the whole sum; if the operator
  // subtracts well, also the whole sum beside components.
  virtual void evaluate(const Draw& draw, Columns<T> io, Workspace<T>& space) const = 0;

  // out = F_xi(in) - F_xi(anchor) for each column. `spare` is as large as the outputs.
  virtual void change(const Draw& draw, Columns<T> io, const T* anchor, T* spare,
                      Workspace<T>& space) const {
    evaluate(draw, io, space);
    evaluate(draw, {anchor, spare, io.count, io.stride}, space);
    const Index size = io.count * padded(dim_);
    as_array(io.out, size) -= as_array(spare, size);
  }

  // half = x - step F_xi(x) and value = F_xi(half), with the bits of the two taken in turn.
  // Returns false, having done nothing, unless it is faster than that.
  virtual bool extrapolate(const Draw&, const T* /*x*/, T /*step*/, T* /*half*/, T* /*value*/,
                           Workspace<T>&) const {
    return false;
  }

  // Whether the whole sum costs no more than a component, and taking a few components out of it
  // loses few digits.
  virtual bool subtracts_well(Workspace<T>&) const { return false; }

  // An equivalent draw that is cheaper to evaluate twice. It lasts until the next merge.
  virtual Draw merge(const Draw& draw, Workspace<T>&) const { return draw; }

  // The length of a workspace's scratch buffer, for that many columns.
  virtual Index scratch_size(Index) const { return 0; }

  // Whether evaluating such draws gives a team enough to share.
  virtual bool worth_a_team(bool /*whole*/, double /*batch*/) const { return false; }

  // The fastest stepper that can carry out the plan.
  virtual std::unique_ptr<Stepper<T>> stepper(const Plan<T>& plan, Workspace<T>& space) const = 0;

  void mean(Columns<T> io, Workspace<T>& space) const {
    evaluate({&whole_sum, &unit_weight, 1}, io, space);
  }

 protected:
  Index n_, dim_;
};

}  // namespace extragrad
