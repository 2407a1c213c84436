// einsum, as a batched matrix product for each pair of operands in turn.

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "graph/composites/table.h"

namespace autochunk {
namespace {

// A tensor, and a character for each of its dims.
struct EinsumTerm {
  Node* value;
  std::string labels;

  bool Has(char label) const { return absl::StrContains(labels, label); }
};

// The dims behind an ellipsis are counted from the right, in characters that
// no equation has.
constexpr int kMaxEllipsis = 31;
std::string EllipsisLabels(int count) {
  std::string labels;
  for (; count > 0; --count) labels += static_cast<char>(count);
  return labels;
}

class Contraction {
 public:
  explicit Contraction(Formula& f) : f_(f) {}

  Node* Run() {
    ReadEquation();
    std::vector<int64_t> path;
    for (const SymInt& step : f_.Has("path") ? f_.Sizes("path") : Shape())
      path.push_back(f_.Require(step.is_constant()) ? step.value() : 0);
    for (size_t step = 0; terms_.size() > 1 && !f_.failed(); step += 2) {
      const bool has_path = step + 1 < path.size();
      const auto [first, second] = std::minmax<int64_t>(
          {has_path ? path[step] : 0, has_path ? path[step + 1] : 1});
      if (!f_.Require(first >= 0 && first < second &&
                      second < std::ssize(terms_)))
        break;
      const EinsumTerm right = Take(second);
      EinsumTerm product = Multiply(Take(first), right);
      terms_.insert(has_path ? terms_.end() : terms_.begin(),
                    std::move(product));
    }
    return f_.failed() ? f_.Fail() : Finish(SumUnneeded(Take(0), ""));
  }

 private:
  void ReadEquation() {
    const Argument& equation = f_.Get("equation");
    if (!f_.Require(equation.kind() == Argument::Kind::kString)) return;
    const std::vector<std::string> sides =
        absl::StrSplit(absl::StrReplaceAll(equation.text(), {{" ", ""}}), "->");
    const std::vector<std::string> inputs = absl::StrSplit(sides[0], ',');
    const std::vector<Node*> operands = f_.Tensors("tensors");
    if (!f_.Require(sides.size() <= 2 && inputs.size() == operands.size()))
      return;
    int ellipsis = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int rest =
          Formula::Rank(operands[i]) + 3 - static_cast<int>(inputs[i].size());
      if (absl::StrContains(inputs[i], "..."))
        ellipsis = std::max(ellipsis, rest);
      AddTerm({operands[i], Spelled(inputs[i], rest)});
    }
    if (sides.size() == 2) {
      output_ = Spelled(sides[1], ellipsis);
    } else if (!f_.failed()) {
      output_ = EllipsisLabels(ellipsis);
      for (const auto& [label, size] : sizes_) {
        if (std::ranges::count(sides[0], label) == 1) output_ += label;
      }
    }
    for (const char label : output_) f_.Require(sizes_.contains(label));
  }

  // With `count` labels for the ellipsis. A diagonal is beyond us.
  std::string Spelled(const std::string& written, int count) {
    const std::string letters = absl::StrReplaceAll(written, {{"...", ""}});
    if (!f_.Require(std::ranges::all_of(letters, absl::ascii_isalpha) &&
                    count <= kMaxEllipsis))
      return "";
    std::string labels =
        absl::StrReplaceAll(written, {{"...", EllipsisLabels(count)}});
    for (const char label : labels)
      f_.Require(std::ranges::count(labels, label) == 1);
    return labels;
  }

  // Without its dims of size 1, which may be broadcast.
  void AddTerm(const EinsumTerm& given) {
    if (!f_.Require(std::ssize(given.labels) == Formula::Rank(given.value)))
      return;
    std::string labels;
    for (size_t dim = 0; dim < given.labels.size(); ++dim) {
      const SymInt& size = given.value->shape()[dim];
      SymInt& known = sizes_.emplace(given.labels[dim], size).first->second;
      if (size == 1) continue;
      f_.Require(known == 1 || known == size);
      known = size;
      labels += given.labels[dim];
    }
    terms_.push_back({f_.Reshape(given.value, ShapeOf(labels)), labels});
  }

  EinsumTerm Take(int64_t index) {
    EinsumTerm term = terms_[index];
    terms_.erase(terms_.begin() + index);
    return term;
  }

  Shape ShapeOf(const std::string& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  bool IsNeededLater(char label) const {
    return absl::StrContains(output_, label) ||
           std::ranges::any_of(
               terms_, [&](const EinsumTerm& term) { return term.Has(label); });
  }

  EinsumTerm SumUnneeded(const EinsumTerm& term, const std::string& partner) {
    Arguments dims;
    std::string kept;
    for (size_t dim = 0; dim < term.labels.size(); ++dim) {
      const char label = term.labels[dim];
      if (IsNeededLater(label) || absl::StrContains(partner, label)) {
        kept += label;
      } else {
        dims.emplace_back(dim);
      }
    }
    if (dims.empty()) return term;
    return {f_.Call("sum.dim_IntList", {term.value, Argument::List(dims)}),
            kept};
  }

  // With its dims in the order of `labels`, and size 1 for those that it lacks.
  Node* Arranged(const EinsumTerm& term, const std::string& labels) {
    std::vector<int> order;
    Shape shape;
    for (const char label : labels) {
      if (term.Has(label))
        order.push_back(static_cast<int>(term.labels.find(label)));
      shape.push_back(term.Has(label) ? sizes_.at(label) : 1);
    }
    return f_.Reshape(f_.Permute(term.value, order), shape);
  }

  EinsumTerm Multiply(const EinsumTerm& left, const EinsumTerm& right) {
    const EinsumTerm a = SumUnneeded(left, right.labels);
    const EinsumTerm b = SumUnneeded(right, left.labels);
    std::string batch;
    std::string rows;
    std::string columns;
    std::string summed;
    std::string all;
    for (const char label : output_ + a.labels + b.labels) {
      if (absl::StrContains(all, label) || (!a.Has(label) && !b.Has(label)))
        continue;
      all += label;
      if (a.Has(label) && b.Has(label)) {
        (IsNeededLater(label) ? batch : summed) += label;
      } else {
        (a.Has(label) ? rows : columns) += label;
      }
    }
    if (summed.empty())
      return {f_.Mul(Arranged(a, all), Arranged(b, all)), all};
    auto matrices = [&](const EinsumTerm& term, const std::string& down,
                        const std::string& across) {
      Shape shape = {Product(ShapeOf(down)), Product(ShapeOf(across))};
      if (!batch.empty()) shape.insert(shape.begin(), Product(ShapeOf(batch)));
      return f_.Reshape(Arranged(term, batch + down + across), shape);
    };
    Node* product =
        f_.Call(batch.empty() ? "mm.default" : "bmm.default",
                {matrices(a, rows, summed), matrices(b, summed, columns)});
    const std::string labels = batch + rows + columns;
    return {f_.Reshape(product, ShapeOf(labels)), labels};
  }

  // A later `view` may rely on the order in memory that PyTorch's has.
  Node* Finish(const EinsumTerm& term) {
    const std::vector<int> order = f_.declared() == nullptr
                                       ? std::vector<int>()
                                       : DimsByStride(*f_.declared());
    std::string wanted;
    for (const int dim : order) {
      if (dim < std::ssize(output_) && term.Has(output_[dim]))
        wanted += output_[dim];
    }
    if (wanted.size() != term.labels.size() || wanted == term.labels ||
        f_.Tensors("tensors").size() == 1)
      return Arranged(term, output_);
    return Arranged({f_.Contiguous(Arranged(term, wanted)), wanted}, output_);
  }

  Formula& f_;
  std::vector<EinsumTerm> terms_;
  std::map<char, SymInt> sizes_;
  std::string output_;
};

}  // namespace

Node* Einsum(Formula& f) { return Contraction(f).Run(); }

}  // namespace autochunk
