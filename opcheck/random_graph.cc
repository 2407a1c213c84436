#include "opcheck/random_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "graph/device.h"
#include "graph/views.h"
#include "opcheck/random.h"
#include "opcheck/tape.h"

namespace autochunk::opcheck {
namespace {

constexpr int64_t kMostElements = 4000;

Shape With(Shape shape, int dim, const SymInt& size) {
  shape[dim] = size;
  return shape;
}

Argument One(int64_t value) { return Argument::List({value}); }

// Each step makes a value from `x`, along `dim` if it needs one, and records
// its gradient. It returns null if it does not apply.
class Generator {
 public:
  Generator(uint64_t seed, bool for_kernels)
      : random_(seed),
        tape_(!for_kernels && random_.Percent(80)
                  ? DType::kF64
                  : random_.Pick(
                        {DType::kF32, DType::kF32, DType::kF16, DType::kBF16})),
        for_kernels_(for_kernels) {}

  RandomGraph Make() && {
    shape_ = {random_.Pick({1, 2, 3}),
              random_.Pick({1, 6, 6, 9, 9, 12, 12, 12, 43}),
              random_.Pick({12, 18, 25})};
    if (for_kernels_)
      shape_ = {shape_[0], random_.Pick({9, 12, 43, 70}),
                random_.Pick({18, 25, 64, 139})};
    if (random_.Percent(25)) {
      SymInt& size = shape_[random_.Pick({1, 1, 2})];
      sizes_["s0"] = size.value();
      size = SymInt::Symbol("s0");
      tape_.Input("s0", size);
    }
    do values_.push_back(Amplify());
    while (random_.Percent(25));
    for (int64_t steps = random_.Between(1, for_kernels_ ? 5 : 9); steps > 0;
         --steps)
      TakeStep();
    std::vector<Node*> outputs;
    for (int64_t count = random_.Pick({1, 1, 1, 2, 3}); count > 0; --count)
      outputs.push_back(Summarise(outputs.empty() ? values_.back() : Recent()));
    outputs.insert(outputs.end(), statistics_.begin(), statistics_.end());
    for (const Write& write : middle_writes_) write();
    const int tangents = random_.Pick({0, 70, 100, 100});
    Arguments results = tape_.Differentiate(
        outputs, [&] { return random_.Percent(tangents); },
        [&] { return random_.Percent(85); });
    for (const Write& write : last_writes_) write();
    return {std::move(tape_).Returning(std::move(results)), sizes_};
  }

 private:
  using Write = std::function<void()>;
  using Step = Node* (Generator::*)(Node* x, int dim);

  void TakeStep() {
    using G = Generator;
    Node* x = Recent();
    if (x->shape().empty()) return;
    if (for_kernels_ && random_.Percent(90)) {
      const int last = x->tensor().rank() - 1;
      return Take(random_.Pick<Step>(
                      {&G::Unary,     &G::Combine,  &G::Choose,   &G::Softmax,
                       &G::Centre,    &G::Reduce,   &G::Observe,  &G::Permute,
                       &G::Gather,    &G::Project,  &G::Attend,   &G::Meet,
                       &G::LayerNorm, &G::Classify, &G::Classify, &G::Weigh,
                       &G::Weigh,     &G::Entropy,  &G::Append,   &G::Append}),
                  x, random_.Percent(70) ? last : random_.Between(0, last));
    }
    const auto step = random_.Pick<Step>(
        {&G::Unary,     &G::Unary,   &G::Combine,   &G::Combine, &G::Choose,
         &G::Dropout,   &G::Softmax, &G::Centre,    &G::Reduce,  &G::Observe,
         &G::Scan,      &G::Sort,    &G::Permute,   &G::Reshape, &G::Widen,
         &G::Slice,     &G::Select,  &G::Join,      &G::Gather,  &G::LookUp,
         &G::Project,   &G::Attend,  &G::LayerNorm, &G::Pool,    &G::Buffer,
         &G::Overwrite, &G::Window,  &G::Mutate,    &G::Meet,    &G::Meet});
    Take(step, x, random_.Between(0, x->tensor().rank() - 1));
  }

  void Take(Step step, Node* x, int64_t dim) {
    Node* value = (this->*step)(x, static_cast<int>(dim));
    if (value != nullptr && Size(value->tensor().numel()) <= kMostElements)
      values_.push_back(value);
  }

  Node* Recent() {
    return values_[std::max<int64_t>(
        std::ssize(values_) - random_.Pick({1, 1, 1, 2, 3, 4}), 0)];
  }
  int64_t Size(const SymInt& size) const {
    return size.Evaluate(sizes_).value();
  }
  Builder& builder() { return tape_.builder(); }
  Node* Call(const char* op, Arguments args, Keywords kwargs = {}) {
    return tape_.Call(op, std::move(args), std::move(kwargs));
  }
  Node* Times(Node* x, Argument y) {
    return Call("mul.Tensor", {x, std::move(y)});
  }
  Node* SumAlong(Node* x, int dim) {
    return Call("sum.dim_IntList", {x, One(dim), true});
  }

  // For a value with one operand.
  Node* Record(Node* value, Node* x,
               const std::function<Node*(Node*)>& gradient) {
    return tape_.Record(
        value, [this, x, gradient](Node* g) { tape_.Pass(x, gradient(g)); });
  }

  // Differentiable forms of the ops that several steps use.

  Node* Viewed(Node* x, const Shape& shape) {
    if (x->shape() == shape) return x;
    return Record(builder().Reshape(x, shape), x, [this, x](Node* g) {
      return builder().Reshape(g, x->shape());
    });
  }

  Node* Swapped(Node* x) {
    return Call("permute.default",
                {x, x->shape().size() == 2 ? Argument::List({1, 0})
                                           : Argument::List({0, 2, 1})});
  }

  Node* Product(Node* a, Node* b, Node* bias = nullptr) {
    const char* op = a->shape().size() == 2 ? "mm.default" : "bmm.default";
    return tape_.Record(bias == nullptr ? Call(op, {a, b})
                                        : Call("addmm.default", {bias, a, b}),
                        [=, this](Node* g) {
                          tape_.Pass(a, Call(op, {g, Swapped(b)}));
                          tape_.Pass(b, Call(op, {Swapped(a), g}));
                          if (bias != nullptr) tape_.Pass(bias, g);
                        });
  }

  Node* Binary(Node* x, Node* y) {
    const int64_t kind = random_.Between(0, 2);
    return tape_.Record(
        Call(kind == 0 ? "mul.Tensor"
                       : (kind == 1 ? "add.Tensor" : "sub.Tensor"),
             {x, y}),
        [=, this](Node* g) {
          tape_.Pass(x, kind == 0 ? Times(g, y) : g);
          tape_.Pass(y, kind == 0 ? Times(g, x)
                                  : (kind == 1 ? g : Call("neg.default", {g})));
        });
  }

  Node* Sine(Node* x) {
    return Record(Call("sin.default", {x}), x, [this, x](Node* g) {
      return Times(g, Call("cos.default", {x}));
    });
  }

  // Without the dim, or with a size of 1 there.
  Node* Reduced(Node* x, int dim, bool keeps) {
    const Shape kept = With(x->shape(), dim, 1);
    const Argument dims =
        One(random_.Percent(50) ? dim : dim - x->tensor().rank());
    const int64_t kind = random_.Between(0, 5);
    Node* y = nullptr;
    if (kind < 4)
      y = Call(std::array{"sum.dim_IntList", "mean.dim", "amax.default",
                          "logsumexp.default"}[kind],
               {x, dims, keeps});
    if (kind == 4)
      y = Call("var.correction", {x, dims},
               {{"correction", 0}, {"keepdim", keeps}});
    Node* pair = kind == 5 ? Call("min.dim", {x, dim, keeps}) : nullptr;
    if (kind == 5) y = builder().Element(pair, 0);
    return Record(y, x, [=, this](Node* g) {
      auto column = [&](Node* value) { return builder().Reshape(value, kept); };
      g = column(g);
      if (kind == 0) return builder().Expand(g, x->shape());
      if (kind == 1)
        return Call("div.Tensor", {builder().Expand(g, x->shape()),
                                   builder().Size(x->shape()[dim])});
      if (kind == 3)
        return Times(g,
                     Call("exp.default", {Call("sub.Tensor", {x, column(y)})}));
      if (kind == 4)
        return Times(
            g, Call("sub.Tensor", {x, Call("mean.dim", {x, dims, true})}));
      if (kind == 5)
        return Call("scatter.src", {tape_.Full(x->shape(), 0), dim,
                                    column(builder().Element(pair, 1)), g});
      Node* hits = Call("eq.Tensor", {x, column(y)});
      return Times(Call("div.Tensor", {g, SumAlong(hits, dim)}), hits);
    });
  }

  // Makes a [B, T, V] value from small ones.
  Node* Amplify() {
    const SymInt &b = shape_[0], &t = shape_[1], &v = shape_[2];
    const int64_t k = for_kernels_ ? random_.Pick({1, 2, 2, 3, 5}) : 2;
    switch (random_.Between(0, for_kernels_ ? 15 : 7)) {
      case 0:
        return Binary(tape_.Parameter({b, t, 1}), tape_.Parameter({v}));
      case 8:
        return Reduced(Sine(Binary(tape_.Parameter({b, t, 1, k}),
                                   tape_.Parameter({v, k}))),
                       3, /*keeps=*/false);
      case 1:
      case 9:
      case 10:
        return Product(tape_.Parameter({b, t, k}), tape_.Parameter({b, k, v}));
      case 2:
        return Embed();
      case 3:
        return Convolve();
      default:
        Node* rows = Viewed(tape_.Parameter({b, t, k}), {b * t, k});
        Node* weight = tape_.Parameter({k, v});
        return Viewed(
            Product(rows, weight,
                    random_.Percent(30) ? tape_.Parameter({v}) : nullptr),
            shape_);
    }
  }

  Node* Embed() {
    Node* table = tape_.Parameter({3, shape_[2]});
    Node* ids = tape_.Input({shape_[0], shape_[1]}, DType::kI64);
    return Record(
        Call("embedding.default", {table, ids}), table, [=, this](Node* g) {
          return Call("index_put.default", {tape_.Full(table->shape(), 0),
                                            Argument::List({ids}), g, true});
        });
  }

  Node* Convolve() {
    Node* x = tape_.Parameter({shape_[0] * shape_[1], 1, 2});
    Node* weight = tape_.Parameter({shape_[2], 1, 2});
    const Arguments geometry = {One(1), One(0), One(1), false, One(0), 1};
    auto call = [=, this](const char* op, Arguments args,
                          const Arguments& last) {
      args.insert(args.end(), geometry.begin(), geometry.end());
      args.insert(args.end(), last.begin(), last.end());
      return Call(op, std::move(args));
    };
    const bool has_input_gradient = random_.Percent(70);
    Node* y = tape_.Record(
        call("convolution.default", {x, weight, {}}, {}), [=, this](Node* g) {
          Node* gradients =
              call("convolution_backward.default", {g, x, weight, One(0)},
                   {Argument::List({has_input_gradient, true, false})});
          if (has_input_gradient)
            tape_.Pass(x, builder().Element(gradients, 0));
          tape_.Pass(weight, builder().Element(gradients, 1));
        });
    return Viewed(y, shape_);
  }

  // A loss, a value for each row, or now and then the value itself.
  Node* Summarise(Node* x) {
    if (random_.Percent(5)) return x;
    if (random_.Percent(60)) x = Sine(x);
    if (x->shape().size() > 1 && random_.Percent(30))
      return Reduced(x, x->tensor().rank() - 1, false);
    return Record(
        Call(random_.Pick({"sum.default", "mean.default"}), {x}), x,
        [this, x](Node* g) { return builder().Expand(g, x->shape()); });
  }

  // The steps.

  Node* Unary(Node* x, int /*dim*/) {
    const int64_t kind = random_.Between(0, 4);
    if (kind == 0) return Sine(x);
    if (kind == 1)
      return Record(Times(x, -0.5), x,
                    [this](Node* g) { return Times(g, -0.5); });
    Node* y = Call(
        kind == 2
            ? "tanh.default"
            : (kind == 3 ? "relu.default"
                         : random_.Pick({"clone.default", "alias.default"})),
        {x});
    return Record(y, x, [=, this](Node* g) {
      if (kind == 2) return Call("tanh_backward.default", {g, y});
      return kind == 3 ? builder().Where(Call("le.Scalar", {y, 0}),
                                         tape_.Full({}, 0), g)
                       : g;
    });
  }

  Shape Broadcastable(const Node* x, int dim) {
    Shape shape(x->shape().begin() + dim, x->shape().end());
    for (SymInt& size : shape) size = random_.Percent(40) ? 1 : size;
    if (Size(autochunk::Product(shape)) * 4 > Size(x->tensor().numel()))
      shape.back() = 1;
    return shape;
  }

  Node* Combine(Node* x, int dim) {
    std::vector<Node*> alike = values_;
    std::erase_if(
        alike, [&](const Node* other) { return other->shape() != x->shape(); });
    return Binary(x, random_.Percent(60)
                         ? random_.Pick(alike)
                         : tape_.Parameter(Broadcastable(x, dim)));
  }

  // By a given mask, or by one that is made from positions.
  Node* Choose(Node* x, int dim) {
    const Shape& shape = x->shape();
    Node* mask = nullptr;
    if (shape.size() > 1 && random_.Percent(50)) {
      const SymInt& rows = shape[shape.size() - 2];
      mask = Call("ge.Tensor",
                  {builder().Reshape(builder().Iota(rows, 1, "cpu"), {rows, 1}),
                   builder().Iota(shape.back(), 0, "cpu")});
    } else {
      mask = tape_.Input(Broadcastable(x, dim), DType::kBool);
    }
    return Record(
        builder().Where(mask, x, tape_.Full({}, random_.Pick({0.0, -1.0}))), x,
        [this, mask](Node* g) {
          return builder().Where(mask, g, tape_.Full({}, 0));
        });
  }

  Node* Dropout(Node* x, int /*dim*/) {
    Node* noise = builder().Add(
        {.target = "aten.rand.default",
         .args = {builder().SizeList(x->shape())},
         .kwargs = {{"device", DeviceArgument(x->tensor().device)}},
         .type = x->tensor().With(DType::kF32)});
    Node* mask = Call("gt.Scalar", {noise, 0.25});
    return Record(Times(Times(mask, x), 1.25), x, [this, mask](Node* g) {
      return Times(g, Times(builder().Convert(mask, tape_.dtype()), 1.25));
    });
  }

  Node* Softmax(Node* x, int dim) {
    if (random_.Percent(30)) {
      Node* y = Call("_softmax.default", {x, dim, false});
      return Record(y, x, [=, this](Node* g) {
        return Call("_softmax_backward_data.default",
                    {g, y, dim, tape_.dtype()});
      });
    }
    Node* shifted =
        Call("sub.Tensor", {x, Call("amax.default", {x, One(dim), true})});
    Node* y = Call(
        "sub.Tensor",
        {shifted,
         Call("log.default", {SumAlong(Call("exp.default", {shifted}), dim)})});
    return Record(y, x, [=, this](Node* g) {
      return Call("sub.Tensor",
                  {g, Times(Call("exp.default", {y}), SumAlong(g, dim))});
    });
  }

  // Each row's log-probability of a label, some of which are ignored.
  Node* Classify(Node* x, int dim) {
    Node* picked = Gather(Softmax(x, dim), dim);
    return random_.Percent(50) ? Choose(picked, 0) : picked;
  }

  // Attention's softmax, under a window, within documents, or both. Each row
  // keeps its first column.
  Node* Weigh(Node* x, int /*dim*/) {
    const int last = x->tensor().rank() - 1;
    if (last == 0) return nullptr;
    const SymInt& rows = x->shape()[last - 1];
    const SymInt& columns = x->shape()[last];
    Node* row = builder().Reshape(builder().Iota(rows, 0, "cpu"), {rows, 1});
    Node* column = builder().Iota(columns, 0, "cpu");
    Node* behind = Call("sub.Tensor", {row, column});
    Node* mask = Call("ge.Scalar", {behind, random_.Pick({0, 0, -3})});
    if (random_.Percent(40)) {
      Node* within =
          random_.Percent(50)
              ? Call("lt.Scalar", {Call("abs.default", {behind}), 5})
              : Call("eq.Tensor", {tape_.Input({rows, 1}, DType::kI64),
                                   tape_.Input({columns}, DType::kI64)});
      mask =
          Call("bitwise_or.Tensor", {Call("bitwise_and.Tensor", {mask, within}),
                                     Call("eq.Scalar", {column, 0})});
    }
    Node* masked = Record(builder().Where(mask, x, tape_.Full({}, -HUGE_VAL)),
                          x, [this, mask](Node* g) {
                            return builder().Where(mask, g, tape_.Full({}, 0));
                          });
    Node* y = Call("_softmax.default", {masked, last, false});
    Record(y, masked, [=, this](Node* g) {
      Node* weighted = Times(g, y);
      return Call("sub.Tensor", {weighted, Times(y, SumAlong(weighted, last))});
    });
    return random_.Percent(70) ? Project(y, last) : y;
  }

  Node* Entropy(Node* x, int dim) {
    Node* logarithms = Softmax(x, dim);
    statistics_.push_back(
        SumAlong(Times(Call("exp.default", {logarithms}), logarithms), dim));
    return nullptr;
  }

  Node* Centre(Node* x, int dim) {
    return Binary(x, Sine(Reduced(x, dim, /*keeps=*/true)));
  }
  Node* Reduce(Node* x, int dim) {
    return Reduced(x, dim, random_.Percent(30));
  }

  // An output without a gradient, as a metric is.
  Node* Observe(Node* x, int dim) {
    Node* flag = Call("gt.Scalar", {x, 0.3});
    const int64_t kind = random_.Between(0, 2);
    statistics_.push_back(
        kind == 0
            ? Call(random_.Pick({"argmax.default", "argmin.default"}), {x, dim})
            : (kind == 1
                   ? Call(random_.Pick({"any.dim", "all.dim"}), {flag, dim})
                   : SumAlong(flag, dim)));
    return nullptr;
  }

  Node* Scan(Node* x, int dim) {
    auto flip = [this, dim](Node* value) {
      return Call("flip.default", {value, One(dim)});
    };
    if (random_.Percent(50)) return Record(flip(x), x, flip);
    return Record(Call("cumsum.default", {x, dim}), x, [=, this](Node* g) {
      return flip(Call("cumsum.default", {flip(g), dim}));
    });
  }

  Node* Sort(Node* x, int dim) {
    Node* pair = Size(x->shape()[dim]) > 2 && random_.Percent(60)
                     ? Call("topk.default", {x, 2, dim})
                     : Call("sort.default", {x, dim});
    return Record(builder().Element(pair, 0), x, [=, this](Node* g) {
      return Call("scatter.src", {tape_.Full(x->shape(), 0), dim,
                                  builder().Element(pair, 1), g});
    });
  }

  Node* Permute(Node* x, int /*dim*/) {
    std::vector<int> order(x->shape().size());
    std::iota(order.begin(), order.end(), 0);
    random_.Shuffle(order);
    std::vector<int> inverse(order.size());
    for (int i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
    return Record(Call("permute.default", {x, Argument::ListOf(order)}), x,
                  [this, inverse](Node* g) {
                    return Call("permute.default",
                                {g, Argument::ListOf(inverse)});
                  });
  }

  // Merges a dim with the next, splits a factor off it, or both.
  Node* Reshape(Node* x, int dim) {
    Shape shape = x->shape();
    if (dim + 1 < std::ssize(shape) && random_.Percent(70)) {
      shape[dim] = shape[dim] * shape[dim + 1];
      shape.erase(shape.begin() + dim + 1);
    }
    const int64_t factor = random_.Between(1, 3);
    if (const std::optional<SymInt> rest = shape[dim].ExactDiv(factor);
        rest && shape.size() < 5 && random_.Percent(60)) {
      shape[dim] = *rest;
      shape.insert(shape.begin() + dim + random_.Between(0, 1), factor);
    }
    return Viewed(x, shape);
  }

  Node* Widen(Node* x, int dim) {
    if (x->shape().size() > 3) return nullptr;
    Node* column = Call("unsqueeze.default", {x, dim});
    return Record(builder().Expand(column, With(column->shape(), dim,
                                                random_.Between(2, 4))),
                  x, [this, dim](Node* g) {
                    return Call("sum.dim_IntList", {g, One(dim)});
                  });
  }

  Node* Slice(Node* x, int dim) {
    const SymInt& size = x->shape()[dim];
    if (Size(size) < 4) return nullptr;
    const int64_t start = random_.Between(0, 1);
    const Argument end = start == 1 && random_.Percent(70) ? Argument() : -1;
    const int64_t step = size.is_constant() && random_.Percent(20) ? 2 : 1;
    return Record(Call("slice.Tensor", {x, dim, start, end, step}), x,
                  [=, this](Node* g) {
                    return Call(
                        "slice_scatter.default",
                        {tape_.Full(x->shape(), 0), g, dim, start, end, step});
                  });
  }

  // `x[part] *= -0.5`, as functionalization and autograd write it. What follows
  // reads all of `x`, or that part, or the one beside it.
  Node* Overwrite(Node* x, int dim) {
    if (Size(x->shape()[dim]) < 4) return nullptr;
    auto take = [this, dim](Node* whole, int start) {
      return Call("slice.Tensor", {whole, dim, start, start - 2});
    };
    auto put = [this, dim](Node* whole, Node* part, int start) {
      return Call("slice_scatter.default",
                  {whole, part, dim, start, start - 2});
    };
    const int written = random_.Pick({0, 1});
    auto scale = [=, this](Node* whole) {
      Node* part = take(whole, written);
      return put(whole, Call("copy.default", {part, Times(part, -0.5)}),
                 written);
    };
    Node* y = Record(scale(x), x, [=, this](Node* g) {
      return scale(Call("copy.default", {tape_.Full(x->shape(), 0), g}));
    });
    if (random_.Percent(40)) return y;
    const int read = random_.Percent(75) ? written : 1 - written;
    return Record(take(y, read), y, [=, this](Node* g) {
      return put(tape_.Full(x->shape(), 0), g, read);
    });
  }

  // A slice whose bounds come from an integer argument.
  Node* Window(Node* x, int dim) {
    const SymInt& size = x->shape()[dim];
    if (Size(size) < 6) return nullptr;
    // Its name decides which term of a bound comes first.
    const std::string name = random_.Pick({"k", "u"});
    const SymInt k = SymInt::Symbol(name);
    if (sizes_.emplace(name, random_.Between(3, 4)).second)
      tape_.Input(name, k);
    auto bound = [&](const SymInt& value) { return builder().Size(value); };
    struct Form {
      Argument start;
      Argument end;
      SymInt length;  // As PyTorch has it, under guards.
    };
    const Form form =
        random_.Pick<Form>({{bound(k * -1), {}, k},
                            {bound(k), {}, size - k},
                            {0, bound(k * -1), size - k},
                            {bound(k - 5), -1, 4 - k},
                            {bound(size - k), bound(size - k + 2), 2}});
    if (Size(form.length) < 1) return nullptr;
    Node* y = builder().Add({.target = "aten.slice.Tensor",
                             .args = {x, dim, form.start, form.end},
                             .type = random_.Percent(50)
                                         ? Type(x->tensor().With(With(
                                               x->shape(), dim, form.length)))
                                         : Type()});
    return Record(y, x, [=, this](Node* g) {
      return Call("slice_scatter.default",
                  {tape_.Full(x->shape(), 0), g, dim, form.start, form.end});
    });
  }

  // Writes in place to `x`, to a clone, or to a part or a summary of either.
  // Their twins are returned, which shows whether the write reached them.
  Node* Mutate(Node* x, int dim) {
    for (const Node* view = x; ViewBase(view) != view;
         view = view->inputs()[0]) {
      if (view->Is("aten.expand")) return nullptr;
    }
    const int64_t kind = random_.Between(0, 3);
    auto part_of = [&](Node* whole) {
      if (kind == 0) return SumAlong(whole, dim);
      return kind == 1 ? whole : Call("select.int", {whole, dim, -1});
    };
    Node* written =
        part_of(random_.Percent(50) ? Call("clone.default", {x}) : x);
    if (kind != 1 && random_.Percent(70)) statistics_.push_back(part_of(x));
    if (kind != 1) statistics_.push_back(written);
    if (kind == 3)
      written = builder().Reshape(written, {written->tensor().numel()});
    Schedule([=, this] {
      builder().Add(
          {.target = random_.Pick({"aten.add_.Tensor", "aten.mul_.Tensor"}),
           .args = {written, 0.75},
           .type = written->type()});
    });
    return nullptr;
  }

  // Sets `x`, or a part of it, against its own extreme, where a difference in
  // the last place would show.
  Node* Meet(Node* x, int dim) {
    Node* least = Call("amin.default", {x, One(dim), true});
    if (random_.Percent(25)) least = Times(Times(least, 2), 0.5);
    const int other =
        static_cast<int>(random_.Between(0, x->tensor().rank() - 1));
    Node* part = x;
    if (other == dim && Size(x->shape()[dim]) > 2 && random_.Percent(60))
      part = Call("slice.Tensor", {x, dim, 1});
    Node* gap = Call("sub.Tensor", {part, least});
    const int64_t kind = random_.Between(0, 2);
    if (kind < 2) {
      statistics_.push_back(SumAlong(kind == 0
                                         ? Call("gt.Tensor", {part, least})
                                         : Call("le.Scalar", {gap, 0}),
                                     other));
      return nullptr;
    }
    Node* root = Call("sqrt.default", {gap});
    if (part != x) return root;
    return Record(root, x, [this, root](Node* g) { return Times(g, root); });
  }

  Node* Select(Node* x, int dim) {
    const int64_t index = random_.Pick({0, -1});
    return Record(Call("select.int", {x, dim, index}), x, [=, this](Node* g) {
      return Call("select_scatter.default",
                  {tape_.Full(x->shape(), 0), g, dim, index});
    });
  }

  // Halves that gate each other, or padding, or a concatenation.
  Node* Join(Node* x, int dim) {
    const SymInt size = x->shape()[dim];
    if (size.is_constant() && size.value() % 2 == 0 && random_.Percent(60)) {
      Node* halves = Call("split.Tensor", {x, size.value() / 2, dim});
      Node* a = builder().Element(halves, 0);
      Node* b = builder().Element(halves, 1);
      return Record(Times(a, b), x, [=, this](Node* g) {
        return Call("cat.default",
                    {Argument::List({Times(g, b), Times(g, a)}), dim});
      });
    }
    std::vector<int> pad(2 * (x->shape().size() - dim));
    pad.back() = 1;
    Node* y =
        random_.Percent(50)
            ? Call("constant_pad_nd.default",
                   {x, Argument::ListOf(pad), random_.Pick({0.0, 0.5})})
            : Call("cat.default",
                   {Argument::List({x, tape_.Input(With(x->shape(), dim, 1),
                                                   tape_.dtype())}),
                    dim});
    return Record(
        y, x, [=, this](Node* g) { return builder().Narrow(g, dim, 0, size); });
  }

  // Joins `x` with a thin value or one of its own size, and compares along the
  // seam. Then it may take `x`'s part again, as attention with a sink does.
  Node* Append(Node* x, int dim) {
    Node* other =
        random_.Percent(60)
            ? tape_.Parameter(With(x->shape(), dim, random_.Pick({1, 1, 2})))
            : Binary(x, tape_.Parameter({x->shape().back()}));
    std::vector<Node*> parts = {x, other};
    random_.Shuffle(parts);
    auto start = [=](const Node* part) {
      return part == parts[0] ? SymInt(0) : parts[0]->shape()[dim];
    };
    Node* joined =
        tape_.Record(Call("cat.default", {Argument::ListOf(parts), dim}),
                     [=, this](Node* g) {
                       for (Node* part : parts)
                         tape_.Pass(part, builder().Narrow(g, dim, start(part),
                                                           part->shape()[dim]));
                     });
    if (random_.Percent(30)) Observe(joined, dim);
    if (random_.Percent(30)) return joined;
    Node* y = Softmax(joined, dim);
    if (random_.Percent(50)) return Gather(y, dim);
    const SymInt& length = x->shape()[dim];
    return Record(
        builder().Narrow(y, dim, start(x), length), y, [=, this](Node* g) {
          return Call(
              "slice_scatter.default",
              {tape_.Full(y->shape(), 0), g, dim, builder().Size(start(x)),
               builder().Size(start(x) + length)});
        });
  }

  Node* Gather(Node* x, int dim) {
    Node* index = tape_.Input(With(x->shape(), dim, random_.Pick({1, 1, 1, 2})),
                              DType::kI64);
    return Record(Call("gather.default", {x, dim, index}), x,
                  [=, this](Node* g) {
                    return Call("scatter_add.default",
                                {tape_.Full(x->shape(), 0), dim, index, g});
                  });
  }

  Node* LookUp(Node* x, int dim) {
    Arguments indices(dim);
    const Shape count = {random_.Pick({2, 7})};
    do indices.emplace_back(tape_.Input(count, DType::kI64));
    while (indices.size() < x->shape().size() && random_.Percent(50));
    return Record(Call("index.Tensor", {x, Argument::List(indices)}), x,
                  [=, this](Node* g) {
                    return Call("index_put.default",
                                {tape_.Full(x->shape(), 0),
                                 Argument::List(indices), g, true});
                  });
  }

  Node* Project(Node* x, int /*dim*/) {
    Shape shape = x->shape();
    const SymInt width = std::exchange(shape.back(), 1);
    Node* matrix = Viewed(x, {autochunk::Product(shape), width});
    shape.back() = random_.Pick({2, 2, 10});
    return Viewed(Product(matrix, tape_.Parameter({width, shape.back()})),
                  shape);
  }

  Node* Attend(Node* x, int /*dim*/) {
    const Shape& shape = x->shape();
    if (shape.size() != 3) return nullptr;
    return random_.Percent(60)
               ? Product(x, tape_.Parameter({shape[0], shape[2], 2}))
               : Product(tape_.Parameter({shape[0], 2, shape[1]}), x);
  }

  Node* LayerNorm(Node* x, int /*dim*/) {
    const Shape last = {x->shape().back()};
    Node* weight = tape_.Parameter(last);
    Node* bias = tape_.Parameter(last);
    Node* all = Call("native_layer_norm.default",
                     {x, builder().SizeList(last), weight, bias, 0.1});
    return tape_.Record(builder().Element(all, 0), [=, this](Node* g) {
      Node* gradients =
          Call("native_layer_norm_backward.default",
               {g, x, builder().SizeList(last), builder().Element(all, 1),
                builder().Element(all, 2), weight, bias,
                Argument::List({true, true, true})});
      for (const size_t i : {0, 1, 2})
        tape_.Pass(std::array{x, weight, bias}[i],
                   builder().Element(gradients, i));
    });
  }

  Node* Pool(Node* x, int /*dim*/) {
    if (x->shape().size() != 3 && x->shape().size() != 4) return nullptr;
    if (Size(x->shape().back()) < 2) return nullptr;
    const Argument window = Argument::List({1, 2});
    Node* pair = Call("max_pool2d_with_indices.default", {x, window, One(1)});
    return Record(builder().Element(pair, 0), x, [=, this](Node* g) {
      return Call("max_pool2d_with_indices_backward.default",
                  {g, x, window, One(1), One(0), One(1), false,
                   builder().Element(pair, 1)});
    });
  }

  // Has it happen now, between forward and backward, or at the end.
  void Schedule(const Write& write) {
    const int when = random_.Pick({0, 1, 2, 2});
    if (when == 0) write();
    if (when > 0) (when == 1 ? middle_writes_ : last_writes_).push_back(write);
  }

  // Reads a buffer, which is written to before or after, as running statistics
  // are.
  Node* Buffer(Node* x, int dim) {
    const Shape shape = Broadcastable(x, dim);
    Node* buffer =
        random_.Percent(30)
            ? tape_.Full(shape, 0)
            : Call("clone.default", {tape_.Input(shape, tape_.dtype())});
    Node* view = random_.Percent(30) ? Call("alias.default", {buffer}) : buffer;
    const Write write = [=, this] {
      builder().Add({.target = "aten.copy_.default",
                     .args = {buffer, Call("cos.default", {buffer})},
                     .type = buffer->type()});
    };
    const bool is_written_first = random_.Percent(30);
    if (is_written_first) write();
    Node* y = Binary(x, view);
    if (!is_written_first || random_.Percent(30)) Schedule(write);
    return y;
  }

  Random random_;
  Tape tape_;
  bool for_kernels_;
  Sizes sizes_;
  Shape shape_;  // Of each amplifier.
  std::vector<Node*> values_;
  std::vector<Node*> statistics_;
  std::vector<Write> middle_writes_;
  std::vector<Write> last_writes_;
};

}  // namespace

RandomGraph MakeRandomGraph(uint64_t seed, bool for_kernels) {
  return Generator(seed, for_kernels).Make();
}

}  // namespace autochunk::opcheck
