#include "opcheck/spec.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace autochunk::opcheck {
namespace {

constexpr int kDrawsPerParam = 25;
constexpr int kAttemptsPerSample = 120;

// Whether the arguments so far can still become the tuple that is wanted.
bool IsOnTrack(const Spec& spec, const std::vector<SampleArgument>& drawn,
               const Constraint* broken) {
  return std::ranges::all_of(
      spec.constraints, [&](const Constraint& constraint) {
        const Args args(drawn);
        const bool holds = constraint.holds(args) || args.is_moot();
        return args.is_pending() || holds == (&constraint != broken);
      });
}

// Draws one parameter after the other, each until the constraints that it
// settles are as they should be.
std::optional<Sample> Attempt(const Spec& spec, const Constraint* broken,
                              Edge edge, Random& random) {
  std::vector<const Param*> order;
  for (const Param& param : spec.params) order.push_back(&param);
  std::ranges::stable_sort(order, {}, &Param::turn);
  std::vector<SampleArgument> drawn;
  for (const Param* param : order) {
    for (int draws = 0;; ++draws) {
      if (draws == kDrawsPerParam) return std::nullopt;
      SampleArgument argument = param->draw({random, edge, Args(drawn)});
      argument.name = param->name;
      argument.is_keyword = param->is_keyword;
      drawn.push_back(std::move(argument));
      if (IsOnTrack(spec, drawn, broken)) break;
      drawn.pop_back();
    }
  }
  Sample sample{spec.target};
  for (const Param& param : spec.params)
    sample.arguments.push_back(Args(drawn)[param.name]);
  return sample;
}

bool HasEmptyTensor(const Sample& sample) {
  for (const SampleArgument& argument : sample.arguments) {
    for (const auto& tensor : argument.tensors) {
      if (tensor && Layout{tensor->shape}.numel() == 0) return true;
    }
  }
  return false;
}

}  // namespace

const SampleArgument& Args::operator[](Name name) const {
  static const auto* const kUndrawn = new SampleArgument;
  for (const SampleArgument& argument : drawn_) {
    if (argument.name == name) return argument;
  }
  is_pending_ = true;
  return *kUndrawn;
}

bool Args::has(Name name) const {
  return is_tensor(name) || !(*this)[name].literal.is_none();
}

double Args::number(Name name) const {
  const Argument& literal = (*this)[name].literal;
  return literal.is_number() ? literal.number() : static_cast<double>(Moot());
}

int64_t Args::at(Name name, int64_t index) const {
  const Dims values = integers(name);
  if (values.size() == 1) return values[0];
  return index < std::ssize(values) ? values[index]
                                    : static_cast<int64_t>(Moot());
}

DType Args::dtype(Name name) const {
  const SampleArgument& argument = (*this)[name];
  if (!argument.tensors.empty() && argument.tensors[0])
    return argument.tensors[0]->dtype;
  if (argument.literal.kind() == Argument::Kind::kBool) return DType::kBool;
  if (argument.literal.is_int()) return DType::kI64;
  if (argument.literal.is_none()) Moot();
  return argument.literal.dtype().value_or(DType::kF32);
}

Dims Args::shape(Name name) const {
  const SampleArgument& argument = (*this)[name];
  return argument.tensors.empty() || !argument.tensors[0]
             ? Dims()
             : argument.tensors[0]->shape;
}

int Args::Wrap(int64_t dim, int rank) const {
  rank = std::max(rank, 1);
  if (dim >= -rank && dim < rank) return static_cast<int>((dim + rank) % rank);
  Moot();
  return 0;
}

int64_t Args::size(Name name, int64_t dim) const {
  const Dims sizes = shape(name);
  const int wrapped = Wrap(dim, static_cast<int>(sizes.size()));
  return sizes.empty() ? 1 : sizes[wrapped];
}

std::vector<Sample> Enumerate(const Spec& spec, const Sampling& sampling,
                              const Constraint* broken) {
  using enum Edge;
  constexpr std::array kEdges = {kNone,   kStrided, kUnit,      kMixed, kNone,
                                 kScalar, kEmpty,   kNonFinite, kAll};
  uint64_t seed = sampling.seed;
  for (const char c : spec.target + (broken == nullptr ? "" : broken->name))
    seed = seed * 131 + c;
  Random random(seed);
  std::vector<Sample> samples;
  std::set<std::string> seen;
  bool has_full_one = false;
  for (int i = 0; i < sampling.count; ++i) {
    for (int attempt = 0; attempt < kAttemptsPerSample; ++attempt) {
      // A kernel with nothing to do seldom checks its arguments, so an invalid
      // tuple has an empty tensor only if there seems to be no other.
      const bool needs_empty = broken != nullptr && !has_full_one &&
                               attempt >= kAttemptsPerSample / 2;
      // An edge that this op does not have gives way to the others.
      const Edge edge =
          needs_empty && attempt % 2 == 0
              ? kEmpty
              : kEdges[(i + std::max(attempt - 3, 0)) % kEdges.size()];
      std::optional<Sample> sample = Attempt(spec, broken, edge, random);
      if (!sample ||
          (broken != nullptr && !needs_empty && HasEmptyTensor(*sample)))
        continue;
      if (!seen.insert(sample->ToString()).second) continue;
      has_full_one |= !HasEmptyTensor(*sample);
      samples.push_back(*std::move(sample));
      break;
    }
  }
  return samples;
}

}  // namespace autochunk::opcheck
