#include "chunker/regions/equal_sizes.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "chunker/regions/large_values.h"

namespace autochunk {
namespace {

std::set<std::string> SymbolsOf(const SymInt& size) {
  std::set<std::string> symbols;
  size.CollectSymbols(symbols);
  return symbols;
}

// Without those in a call. A reshape's `FloorDiv(a*b, c)` mixes two shapes.
std::set<std::string> FactorsOf(const SymInt& size) {
  std::set<std::string> symbols;
  for (const SymInt::Term& term : size.terms()) {
    for (const auto& atom : term.atoms) {
      if (atom->args.empty()) symbols.insert(atom->name);
    }
  }
  return symbols;
}

// The value of `symbol` that makes `difference` zero, if that is a polynomial.
std::optional<SymInt> Solve(const SymInt& difference,
                            const std::string& symbol) {
  const SymInt rest = difference.Substitute({{symbol, 0}});
  const SymInt slope = difference.Substitute({{symbol, 1}}) - rest;
  if (slope == 0 || slope * SymInt::Symbol(symbol) + rest != difference)
    return std::nullopt;
  return (rest * -1).ExactDiv(slope);
}

class Equations {
 public:
  explicit Equations(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      if (const TensorType* type = node->type().tensor())
        in_one_shape_.insert(FactorsOf(type->numel()));
    }
  }

  // Does nothing if they are equal already, or should not be made so.
  void Equate(const SymInt& a, const SymInt& b) {
    const SymInt difference = (a - b).Replace(solved_);
    for (const std::string& symbol : SymbolsOf(difference)) {
      const std::optional<SymInt> value = Solve(difference, symbol);
      if (!value || value->is_constant() || ShareAShape(symbol, *value))
        continue;
      for (auto& [_, earlier] : solved_)
        earlier = earlier.Replace({{symbol, *value}});
      solved_.emplace(symbol, *value);
      return;
    }
  }

  const Bindings& solved() const { return solved_; }

 private:
  bool ShareAShape(const std::string& symbol, const SymInt& value) const {
    return std::ranges::any_of(in_one_shape_, [&](const auto& old_symbols) {
      std::set<std::string> symbols;
      for (const std::string& name : old_symbols)
        SymInt::Symbol(name).Replace(solved_).CollectSymbols(symbols);
      return symbols.contains(symbol) &&
             std::ranges::any_of(SymbolsOf(value), [&](const auto& other) {
               return symbols.contains(other);
             });
    });
  }

  std::set<std::set<std::string>> in_one_shape_;
  Bindings solved_;
};

template <typename Nodes>
Shape DimsOf(const Nodes& values) {
  Shape dims;
  for (const Node* value : values) {
    if (const TensorType* type = value->type().tensor())
      dims.insert(dims.end(), type->shape.begin(), type->shape.end());
  }
  return dims;
}

// The symbols in the dims and then the dims, each once. Symbols go in the order
// of the `given` dims, which pairs two batches even if each is square.
std::vector<SymInt> SizesOf(const Shape& dims, const Shape& given) {
  std::vector<SymInt> sizes;
  auto add = [&](const SymInt& size) {
    if (!size.is_constant() && std::ranges::count(sizes, size) == 0)
      sizes.push_back(size);
  };
  for (const SymInt& dim : dims) {
    for (const std::string& symbol : SymbolsOf(dim))
      add(SymInt::Symbol(symbol));
  }
  std::ranges::stable_sort(sizes, {}, [&](const SymInt& symbol) {
    return std::ranges::find(given, symbol) - given.begin();
  });
  std::ranges::for_each(dims, add);
  return sizes;
}

// A value of this many elements is an amplifier, or most of one.
int64_t LeastLarge(const Amplification& facts) {
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const Node* seed : facts.Seeds())
    least = std::min(least, facts[seed].stored / 2);
  return least;
}

}  // namespace

Bindings EqualSizes(const Graph& graph, const Context& context) {
  const Amplification facts(graph, context);
  const int64_t least = LeastLarge(facts);
  const Shape given = DimsOf(graph.inputs());
  Equations equations(graph);
  for (const Node* node : graph.nodes()) {
    if (node->op() != Op::kCallFunction) continue;
    std::vector<const Node*> values(node->inputs().begin(),
                                    node->inputs().end());
    values.push_back(node);
    if (std::ranges::none_of(values, [&](const Node* value) {
          return facts.IsLarge(value, least);
        }))
      continue;
    const std::vector<SymInt> sizes = SizesOf(DimsOf(values), given);
    for (size_t i = 0; i < sizes.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if ((sizes[i] - sizes[j]).Evaluate(context.sizes) == 0)
          equations.Equate(sizes[i], sizes[j]);
      }
    }
  }
  return equations.solved();
}

}  // namespace autochunk
