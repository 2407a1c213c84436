#include "chunker/plan/size_limits.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "chunker/cost/liveness.h"

namespace autochunk {
namespace {

constexpr double kMostGrowth = 1 << 12;
constexpr int kBisections = 4;
constexpr size_t kMostSymbolsToTry = 8;
// Batches with one number of tokens trade rows for length. So of two symbols,
// each is also tried this many times smaller, for the other's sake.
constexpr double kTrade = 3;

bool HasValidShapes(const Graph& graph, const Sizes& sizes) {
  return std::ranges::all_of(graph.nodes(), [&](const Node* node) {
    if (node->type().tensor() == nullptr) return true;
    return !node->tensor().numel().Substitute(sizes).overflowed() &&
           std::ranges::all_of(node->shape(), [&](const SymInt& size) {
             return size.Evaluate(sizes).value_or(0) >= 0;
           });
  });
}

// About the largest factor that `fits`, given that 1 does.
double LargestFactor(absl::FunctionRef<bool(double)> fits) {
  double low = 1;
  while (low < kMostGrowth && fits(2 * low)) low *= 2;
  double high = 2 * low;
  for (int i = 0; i < kBisections && low < kMostGrowth; ++i) {
    const double middle = std::sqrt(low * high);
    (fits(middle) ? low : high) = middle;
  }
  return low;
}

}  // namespace

std::vector<Sizes> SizeLimits(const Graph& graph, const Context& context,
                              double bytes) {
  std::set<std::string> symbols;
  for (const Node* input : graph.inputs()) {
    if (input->type().tensor() == nullptr) continue;
    for (const SymInt& size : input->shape()) size.CollectSymbols(symbols);
  }
  std::erase_if(symbols, [&](const std::string& symbol) {
    return !context.sizes.contains(symbol);
  });
  auto fits = [&](Sizes sizes) {
    sizes.insert(context.sizes.begin(), context.sizes.end());
    return HasValidShapes(graph, sizes) &&
           ProfileMemory(graph, context.At(sizes)).peak <= bytes;
  };
  std::vector<Sizes> limits;
  // One symbol grows, or with no name all do, and another may shrink.
  auto add = [&](const std::string& growing, const std::string& shrinking = "",
                 double shrinks_by = 1) {
    auto sizes = [&](double factor) {
      Sizes grown;
      for (const std::string& symbol : symbols) {
        auto size = static_cast<double>(context.sizes.at(symbol));
        if (growing.empty() || symbol == growing) size *= factor;
        if (symbol == shrinking) size /= shrinks_by;
        grown[symbol] = static_cast<int64_t>(std::clamp(size, 1.0, 0x1p62));
      }
      return grown;
    };
    if (!fits(sizes(1))) return;
    limits.push_back(sizes(
        LargestFactor([&](double factor) { return fits(sizes(factor)); })));
  };
  if (!symbols.empty()) add("");
  if (limits.empty() || symbols.size() == 1 ||
      symbols.size() > kMostSymbolsToTry)
    return limits;
  for (const std::string& growing : symbols) {
    add(growing);
    if (symbols.size() > 2) continue;
    const std::string& other =
        growing == *symbols.begin() ? *symbols.rbegin() : *symbols.begin();
    for (const double shrinks_by : {kTrade, kTrade * kTrade})
      add(growing, other, shrinks_by);
  }
  return limits;
}

}  // namespace autochunk
