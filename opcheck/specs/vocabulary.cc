#include "opcheck/specs/vocabulary.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"

namespace autochunk::opcheck {
namespace {

// How often a domain strays from the value that it was told to prefer.
constexpr int kStrayPercent = 15;

std::vector<const TensorSample*> EarlierTensors(const Args& args) {
  std::vector<const TensorSample*> tensors;
  for (const SampleArgument& argument : args.drawn()) {
    for (const auto& tensor : argument.tensors) {
      if (tensor) tensors.push_back(&*tensor);
    }
  }
  return tensors;
}

// One size changed, or one more or less.
void Disturb(Dims& sizes, Random& random) {
  const int64_t how = sizes.empty() ? 0 : random.Between(0, 3);
  if (how == 0) {
    sizes.insert(sizes.begin(), random.Between(1, 3));
  } else if (how == 1) {
    sizes.erase(sizes.begin());
  } else {
    int64_t& size = sizes[random.Between(0, std::ssize(sizes) - 1)];
    size += size < 1 || random.Percent(50) ? 1 : -1;
  }
}

Dims DrawShape(const TensorDomain& domain, const Draw& draw) {
  Random& random = draw.random;
  const std::vector<const TensorSample*> earlier = EarlierTensors(draw.args);
  Dims shape;
  if (domain.shape) {
    shape = domain.shape(draw.args);
  } else if (!earlier.empty() && random.Percent(85)) {
    shape = random.Pick(earlier)->shape;
  } else {
    const int64_t rank = random.Between(domain.min_rank, domain.max_rank);
    while (std::ssize(shape) < rank)
      shape.push_back(random.Between(2, rank > 3 ? 4 : 6));
  }
  for (int64_t& size : shape) size = std::clamp<int64_t>(size, 0, 64);
  if (random.Percent(kStrayPercent)) Disturb(shape, random);
  for (const auto& [edge, size] :
       {std::pair(Edge::kEmpty, 0), std::pair(Edge::kUnit, 1)}) {
    if (!shape.empty() && draw.Leans(edge))
      shape[random.Between(0, std::ssize(shape) - 1)] = size;
  }
  return draw.Leans(Edge::kScalar) ? Dims() : shape;
}

DType DrawDType(const std::vector<DType>& dtypes, const Draw& draw) {
  const std::vector<const TensorSample*> earlier = EarlierTensors(draw.args);
  if (draw.Leans(Edge::kMixed) || draw.random.Percent(kStrayPercent))
    return draw.random.Pick(dtypes);
  if (!earlier.empty() && std::ranges::count(dtypes, earlier[0]->dtype) > 0)
    return earlier[0]->dtype;
  // Ordinary tuples have the first dtype, in which the least goes unnoticed.
  return draw.edge == Edge::kNone && draw.random.Percent(80)
             ? dtypes[0]
             : draw.random.Pick(dtypes);
}

TensorSample DrawTensor(const TensorDomain& domain, const Draw& draw) {
  using enum TensorSample::Strides;
  TensorSample tensor{DrawDType(domain.dtypes, draw),
                      DrawShape(domain, draw),
                      kContiguous,
                      domain.elements,
                      domain.low,
                      domain.high,
                      draw.random.Bits()};
  if (draw.Leans(Edge::kStrided))
    tensor.strides = draw.random.Pick({kTransposed, kGapped, kExpanded});
  if (tensor.elements == Elements::kDistinct && tensor.strides == kExpanded)
    tensor.strides = kGapped;
  if (tensor.elements == Elements::kSomeNonFinite &&
      !draw.Leans(Edge::kNonFinite))
    tensor.elements = Elements::kAny;
  return tensor;
}

Constraint About(Name name, Name aspect,
                 const std::function<bool(const Args&, Name)>& holds) {
  return {absl::StrCat(name, ".", aspect),
          [name = std::string(name), holds](const Args& a) {
            return a.has(name) ? holds(a, name) : a.Moot();
          }};
}

}  // namespace

std::vector<DType> EveryDType() {
  using enum DType;
  return {kF64, kF32, kF16, kBF16, kI64, kI32, kU8, kBool};
}

std::vector<DType> WideDTypes() {
  using enum DType;
  return {kF64, kF32, kI64, kI32, kU8, kBool};
}

Param TensorIn(Name name, const TensorDomain& domain) {
  return {std::string(name), [domain](const Draw& draw) {
            return SampleArgument{
                SampleArgument::Kind::kTensor, {}, {DrawTensor(domain, draw)}};
          }};
}

Param Indices(Name name, const SizeFn& limit, const ShapeFn& shape,
              bool wraps) {
  return {std::string(name), [=](const Draw& draw) {
            const auto size = static_cast<double>(limit(draw.args));
            TensorSample tensor = DrawTensor({.max_rank = 2,
                                              .shape = shape,
                                              .low = wraps ? -size : 0,
                                              .high = size - 1,
                                              .elements = Elements::kAny},
                                             draw);
            tensor.dtype =
                draw.random.Pick({DType::kI64, DType::kI64, DType::kI64,
                                  DType::kI32, DType::kF32});
            if (draw.random.Percent(kStrayPercent)) tensor.high += 2;
            if (draw.random.Percent(kStrayPercent)) tensor.low -= 2;
            return SampleArgument{
                SampleArgument::Kind::kTensor, {}, {std::move(tensor)}};
          }};
}

Param Mask(Name name, const ShapeFn& shape) {
  return {
      std::string(name), [=](const Draw& draw) {
        TensorSample tensor = DrawTensor(
            {.shape = shape, .low = 0, .high = 1, .elements = Elements::kAny},
            draw);
        tensor.dtype =
            draw.random.Percent(kStrayPercent) ? DType::kF32 : DType::kBool;
        return SampleArgument{
            SampleArgument::Kind::kTensor, {}, {std::move(tensor)}};
      }};
}

Param Literal(Name name, const std::function<Argument(const Draw&)>& draw) {
  return {std::string(name), [draw](const Draw& given) {
            return SampleArgument{.literal = draw(given)};
          }};
}

Param OneOf(Name name, const Arguments& values) {
  return Literal(
      name, [values](const Draw& draw) { return draw.random.Pick(values); });
}

Param Strings(Name name, const Names& values) {
  return Literal(name, [values](const Draw& draw) {
    return Argument::String(draw.random.Percent(kStrayPercent)
                                ? "other"
                                : draw.random.Pick(values));
  });
}

Param Int(Name name, int64_t low, int64_t high) {
  return Literal(
      name, [=](const Draw& draw) { return draw.random.Between(low, high); });
}

Param Ints(Name name, const Dims& lengths, int64_t low, int64_t high) {
  return Literal(name, [=](const Draw& draw) {
    Dims values(draw.random.Pick(lengths));
    for (int64_t& value : values) value = draw.random.Between(low, high);
    return Argument::ListOf(values);
  });
}

Param IntNear(Name name, const SizeFn& value) {
  return Literal(name, [value](const Draw& draw) {
    return value(draw.args) + (draw.random.Percent(kStrayPercent) ? 1 : 0);
  });
}

Param IntsNear(Name name, const ShapeFn& values) {
  return Literal(name, [values](const Draw& draw) {
    Dims drawn = values(draw.args);
    if (draw.random.Percent(kStrayPercent)) Disturb(drawn, draw.random);
    return Argument::ListOf(drawn);
  });
}

Param Bool(Name name) { return OneOf(name, {false, true}); }
Param Scalar(Name name) {
  return OneOf(name, {0, 1, 2, 3, -2, 0.5, 2.0, -1.5, true});
}
Param Dim(Name name) { return Int(name, -5, 4); }

Param DTypeArg(Name name) {
  return Literal(
      name, [](const Draw& draw) { return draw.random.Pick(EveryDType()); });
}

Param OrNone(const Param& param) {
  return {param.name, [param](const Draw& draw) {
            return draw.random.Percent(40) ? SampleArgument()
                                           : param.draw(draw);
          }};
}

Param Keyword(Param param) {
  param.is_keyword = true;
  return param;
}

Param Late(Param param, int turn) {
  param.turn = turn;
  return param;
}

ShapeFn ShapeOf(Name name) {
  return [name = std::string(name)](const Args& a) { return a.shape(name); };
}

SizeFn SizeAlong(Name tensor) {
  return [tensor = std::string(tensor)](const Args& a) {
    return a.size(tensor, a.integer("dim"));
  };
}

std::optional<Dims> BroadcastOf(Dims a, const Dims& b) {
  if (a.size() < b.size()) a.insert(a.begin(), b.size() - a.size(), 1);
  auto size = a.end() - std::ssize(b);
  for (const int64_t other : b) {
    if (*size == 1) *size = other;
    if (other != 1 && other != *size) return std::nullopt;
    ++size;
  }
  return a;
}

Constraint DTypeIn(Name name, DTypes dtypes) {
  return About(name, "dtype", [dtypes](const Args& a, Name x) {
    return Contains(dtypes, a.dtype(x));
  });
}

Constraint PromotesTo(const Names& names, DTypes dtypes) {
  return {"dtype", [=](const Args& a) {
            DType highest = DType::kBool;
            for (const std::string& name : names) {
              if (a.has(name)) highest = std::max(highest, a.dtype(name));
            }
            return Contains(dtypes, highest);
          }};
}

Constraint SameDType(const Names& names) {
  return {"same-dtype", [names](const Args& a) {
            return std::ranges::all_of(names, [&](const std::string& name) {
              return !a.is_tensor(name) || a.dtype(name) == a.dtype(names[0]);
            });
          }};
}

Constraint IsIndex(Name name) {
  return About(name, "dtype",
               [](const Args& a, Name x) { return !IsFloat(a.dtype(x)); });
}

Constraint IsMask(Name name) {
  return About(name, "dtype", [](const Args& a, Name x) {
    return a.dtype(x) == DType::kBool;
  });
}

Constraint InRange(Name name, const SizeFn& limit, bool wraps) {
  return About(name, "range", [=](const Args& a, Name x) {
    const auto size = static_cast<double>(limit(a));
    return std::ranges::all_of(
        a[x].tensors[0]->Make().ToVector(), [&](double index) {
          return index < size && index >= (wraps ? -size : 0);
        });
  });
}

Constraint RankIn(Name name, int low, int high) {
  return About(name, "rank", [=](const Args& a, Name x) {
    return a.rank(x) >= low && a.rank(x) <= high;
  });
}

Constraint Broadcast(const Names& names) {
  return {"broadcast", [names](const Args& a) {
            std::optional<Dims> shape = Dims();
            for (size_t i = 0; shape && i < names.size(); ++i)
              shape = BroadcastOf(*shape, a.shape(names[i]));
            return shape.has_value();
          }};
}

Constraint ShapeIs(Name name, const ShapeFn& shape) {
  return About(name, "shape", [shape](const Args& a, Name x) {
    return a.shape(x) == shape(a);
  });
}

Constraint BroadcastsTo(Name name, const ShapeFn& shape) {
  return About(name, "shape", [shape](const Args& a, Name x) {
    return BroadcastOf(a.shape(x), shape(a)) == shape(a);
  });
}

Constraint NotEmpty(Name name) {
  return About(name, "empty",
               [](const Args& a, Name x) { return a.numel(x) > 0; });
}

Constraint IsContiguous(Name name) {
  return About(name, "strides", [](const Args& a, Name x) {
    return a[x].tensors[0]->strides == TensorSample::Strides::kContiguous;
  });
}

Constraint IsDimOf(Name name, Name tensor, int extra) {
  return About(name, "range",
               [tensor = std::string(tensor), extra](const Args& a, Name x) {
                 const int rank = std::max(a.rank(tensor) + extra, 1);
                 return std::ranges::all_of(a.integers(x), [&](int64_t dim) {
                   return dim >= -rank && dim < rank;
                 });
               });
}

Constraint NamesDimsOnce(Name name) {
  return About(name, "repeats", [](const Args& a, Name x) {
    std::set<int> dims;
    for (const int64_t dim : a.integers(x))
      dims.insert(a.Wrap(dim, a.rank("self")));
    return dims.size() == a.integers(x).size();
  });
}

Constraint AtLeast(Name name, double least) {
  return About(name, "least", [least](const Args& a, Name x) {
    if (!a[x].literal.is_sequence()) return a.number(x) >= least;
    return std::ranges::all_of(a.integers(x), [&](int64_t value) {
      return static_cast<double>(value) >= least;
    });
  });
}

Constraint LengthIn(Name name, const Dims& lengths) {
  return About(name, "length", [lengths](const Args& a, Name x) {
    return std::ranges::count(lengths, std::ssize(a[x].literal.items())) > 0;
  });
}

Constraint IsOneOf(Name name, const Names& values) {
  return About(name, "value", [values](const Args& a, Name x) {
    return std::ranges::count(values, a[x].literal.text()) > 0;
  });
}

}  // namespace autochunk::opcheck
