// Samplers whose draws are independent of each other. Each has E weight_i = 1/n.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "sampling/alias_table.hpp"
#include "sampling/exponential.hpp"
#include "sampling/sampler.hpp"

namespace extragrad {

class Uniform final : public FixedBatchSampler {
 public:
  using FixedBatchSampler::FixedBatchSampler;

 private:
  void fill_entries(Stream stream, Bits first, Index count, Draws& out) const override {
    const Index n = n_;
    Index* index = out.index.data();
    for (Index j = 0; j < count; ++j) index[j] = pick_below(stream.at(first + j), n).index;
  }
};

class Importance final : public FixedBatchSampler {
 public:
  Importance(std::span<const double> probabilities, Index batch)
      : FixedBatchSampler(std::ssize(probabilities), batch), table_(probabilities) {
    weights_.reserve(n_);
    for (double p : probabilities) weights_.push_back(1 / (static_cast<double>(batch * n_) * p));
  }

  bool unweighted() const override { return false; }

 private:
  void fill_entries(Stream stream, Bits first, Index count, Draws& out) const override {
    // Two loops, so that the cache misses of each overlap.
    for (Index j = 0; j < count; ++j) out.index[j] = table_(stream.at(first + j));
    for (Index j = 0; j < count; ++j) out.weight[j] = weights_[out.index[j]];
  }

  AliasTable table_;
  std::vector<double> weights_;
};

// Distinct indices by Floyd's algorithm, with a hash set the size of a batch.
class Nice final : public FixedBatchSampler {
 public:
  using FixedBatchSampler::FixedBatchSampler;

 private:
  void fill_entries(Stream stream, Bits first, Index count, Draws& out) const override {
    const Index mask = std::bit_ceil(static_cast<Bits>(std::min(8 * batch_, n_))) - 1;
    out.scratch.assign(mask + 1, -1);
    Index* const seen = out.scratch.data();
    // The set holds base + i. Each draw raises the base, which empties it.
    for (Index at = 0, base = 0; at < count; base += n_) {
      const auto slot_of = [&](Index i) -> Index& {
        Index slot = i & mask;
        while ((seen[slot] >= base) & (seen[slot] != base + i)) slot = (slot + 1) & mask;
        return seen[slot];
      };
      for (Index top = n_ - batch_; top < n_; ++top, ++at) {
        const Index pick = pick_below(stream.at(first + at), top + 1).index;
        const Index i = pick + (top - pick) * (slot_of(pick) >= base);
        slot_of(i) = base + i;
        out.index[at] = i;
      }
    }
  }
};

// Keeps each index with its own probability. Indices whose probabilities are within a factor of
// four form a bucket; a draw skips geometrically at the bucket's largest one and thins what it
// hits.
class Independent final : public Sampler {
 public:
  explicit Independent(std::span<const double> probabilities) {
    const double n = static_cast<double>(probabilities.size());
    const double largest = std::ranges::max(probabilities);
    std::map<int, Bucket> by_exponent;
    for (Index i = 0; const double p : probabilities) {
      Bucket& bucket = by_exponent[std::ilogb(std::max(largest / std::max(p, 0.25 / n), 1.0)) / 2];
      bucket.members.push_back({i++, 1 / (n * p), 0});
      bucket.ceiling = std::max(bucket.ceiling, p);
      mean_size_ += p;
    }
    for (auto& [exponent, bucket] : by_exponent) {
      // Where a skip costs more than the coins it saves, every member gets a coin.
      if (bucket.ceiling > 0.25) bucket.ceiling = 1;
      bucket.hazard = -std::log1p(-bucket.ceiling);
      bucket.mean_skip = 1 / bucket.hazard;
      for (Member& member : bucket.members)
        member.keep_below =
            Bits(std::ceil(std::fmax(probabilities[member.index] / bucket.ceiling, 0) * 0x1p63));
      buckets_.push_back(std::move(bucket));
    }
  }

  void fill(const Stream& stream, Index first, Index count, Draws& out) const override {
    out.start.resize(count + 1);
    for (Index k = 0; k < count; ++k)
      out.start[k + 1] = append(stream.at(first + k), out.start[k], out);
    out.resize(out.start[count]);
  }

  double batch() const override { return mean_size_; }

 private:
  struct Member {
    Index index;
    double weight;
    Bits keep_below;  // for a coin of 63 bits
  };
  struct Bucket {
    std::vector<Member> members;
    double ceiling = 0, hazard = 0, mean_skip = 0;
  };

  // Writes one draw from entry `used` on, and returns where it ends.
  Index append(Bits bits, Index used, Draws& out) const {
    Words words(bits);
    const auto make_room = [&](Index entries) {
      if (used + entries > std::ssize(out.index)) out.resize(used + entries + 256);
    };
    // Written in any case, since a branch on a coin cannot be predicted.
    const auto thin = [&](const Member& member) {
      out.index[used] = member.index;
      out.weight[used] = member.weight;
      used += words.next() >> 1 < member.keep_below;
    };
    // One exponential clock runs through all buckets, so passing over a bucket is a subtraction.
    double clock = exponential_(words);
    for (const Bucket& bucket : buckets_) {
      const Index size = std::ssize(bucket.members);
      if (bucket.ceiling == 1) {
        make_room(size);
        for (const Member& member : bucket.members) thin(member);
        continue;
      }
      for (Index at = 0;; clock = exponential_(words)) {
        const double skip = clock * bucket.mean_skip, left = static_cast<double>(size - at);
        if (!(skip < left)) {
          clock = std::max(0.0, clock - left * bucket.hazard);
          break;
        }
        at += static_cast<Index>(skip);
        make_room(1);
        thin(bucket.members[at++]);
      }
    }
    return used;
  }

  std::vector<Bucket> buckets_;
  Exponential exponential_;
  double mean_size_ = 0;
};

// Picks one of the listed subsets.
class Arbitrary final : public Sampler {
 public:
  Arbitrary(Draws subsets, std::span<const double> probabilities)
      : subsets_(std::move(subsets)), table_(probabilities) {
    for (Index s = 0; const double p : probabilities) {
      const Index size = subsets_[s++].size;
      mean_size_ += p * static_cast<double>(size);
      singles_ &= size == 1;
    }
  }

  // Three loops, so that the cache misses of each overlap.
  void fill(const Stream& stream, Index first, Index count, Draws& out) const override {
    std::vector<Index>& chosen = out.scratch;
    chosen.resize(count);
    for (Index k = 0; k < count; ++k) chosen[k] = table_(stream.at(first + k));
    out.start.resize(count + 1);
    for (Index k = 0; k < count; ++k) out.start[k + 1] = out.start[k] + subsets_[chosen[k]].size;
    out.resize(out.start[count]);
    for (Index k = 0, at = 0; k < count; ++k) {
      const Draw subset = subsets_[chosen[k]];
      for (Index j = 0; j < subset.size; ++j, ++at) {
        out.index[at] = subset.index[j];
        out.weight[at] = subset.weight[j];
      }
    }
  }

  double batch() const override { return mean_size_; }
  bool singles() const override { return singles_; }

 private:
  Draws subsets_;
  AliasTable table_;
  double mean_size_ = 0;
  bool singles_ = true;
};

}  // namespace extragrad
