// Specs of lookups, scatters, joins and padding.

#include <algorithm>
#include <utility>

#include "opcheck/specs/table.h"
#include "opcheck/specs/vocabulary.h"

namespace autochunk::opcheck {
namespace {

using Tensors = std::vector<std::optional<TensorSample>>;

// The shape of `self`, with `size` in the dim that `dim` names, or without it.
Dims WithDim(const Args& a, std::optional<int64_t> size) {
  Dims shape = a.shape("self");
  const int dim = a.Wrap(a.integer("dim"), a.rank("self"));
  if (shape.empty()) return shape;
  shape[dim] = size.value_or(0);
  if (!size) shape.erase(shape.begin() + dim);
  return shape;
}

// The index is no larger than `name`, but for the dim `dim` of `self`.
Constraint Covers(const std::string& name) {
  return {name + ".covers", [name](const Args& a) {
            const int rank = std::max(a.rank("index"), 1);
            const int free = a.Wrap(a.integer("dim"), a.rank("self"));
            if (std::max(a.rank(name), 1) != rank) return false;
            for (int dim = 0; dim < rank; ++dim) {
              if ((name != "self" || dim != free) &&
                  a.size("index", dim) > a.size(name, dim))
                return false;
            }
            return true;
          }};
}

void AddByElement(SpecTable& specs) {
  const Param self = TensorIn("self");
  const Param index = Indices("index", SizeAlong(), [](const Args& a) {
    return WithDim(a, 7 - SizeAlong()(a));
  });
  // An empty index is exempt from most of these.
  auto unless_empty = [](Constraint constraint) {
    constraint.holds = [holds = constraint.holds](const Args& a) {
      return a.numel("index") == 0 || holds(a);
    };
    return constraint;
  };
  std::vector<Constraint> constraints = {
      IsDimOf(), unless_empty(IsIndex("index")), unless_empty(Covers("self")),
      InRange("index", SizeAlong())};
  specs.Add("gather", {self, Dim(), index}, constraints);
  specs.Add("scatter.value",
            {self, Dim(), index, OneOf("value", {0, 3, 2.5, true})},
            constraints);
  constraints.insert(constraints.end(),
                     {unless_empty(Covers("src")), SameDType({"self", "src"})});
  const Param source = TensorIn("src", {.shape = ShapeOf("index")});
  specs.Add("scatter.src scatter_add", {self, Dim(), index, source},
            constraints);
  const Names reductions = {"sum", "prod", "mean", "amax", "amin"};
  constraints.insert(constraints.end(),
                     {IsOneOf("reduce", reductions),
                      Assume(DTypeIn("self", DTypes::kNumbers))});
  specs.Add("scatter_reduce.two",
            {self, Dim(), index, source, Strings("reduce", reductions),
             Keyword(Bool("include_self"))},
            constraints);
}

void AddByRow(SpecTable& specs) {
  const SizeFn rows = [](const Args& a) { return a.size("weight", 0); };
  specs.Add("embedding",
            {TensorIn("weight", {.min_rank = 2, .max_rank = 2}),
             Indices("indices", rows)},
            {RankIn("weight", 2, 2), IsIndex("indices"),
             InRange("indices", rows), Assume([](const Args& a) {
               return a.numel("weight") > 0 || a.numel("indices") == 0;
             })});
  specs.Add(
      "bucketize.Tensor",
      {TensorIn("self"), TensorIn("boundaries", {.max_rank = 1}),
       Keyword(Bool("out_int32")), Keyword(Bool("right"))},
      {RankIn("boundaries", 1, 1), Assume(DTypeIn("self", DTypes::kNumbers)),
       Assume(DTypeIn("boundaries", DTypes::kNumbers))});
  specs.Add("index_select",
            {TensorIn("self"), Dim(),
             Indices("index", SizeAlong(),
                     [](const Args& a) { return Dims{7 - SizeAlong()(a)}; })},
            {IsDimOf(),
             IsIndex("index"),
             RankIn("index", 0, 1),
             InRange("index", SizeAlong()),
             {"index.single",
              [](const Args& a) {
                return a.rank("self") > 0 || a.numel("index") == 1;
              }},
             Assume([](const Args& a) {
               return a.numel("self") > 0 || a.numel("index") == 0;
             })});
}

// `self[indices]`. Masks are left out: what they give depends on the data.

SampleArgument DrawIndices(const Draw& draw) {
  Dims shape(draw.random.Between(1, 2));
  for (int64_t& size : shape) size = draw.random.Between(2, 4);
  SampleArgument list{SampleArgument::Kind::kTensorList};
  const int rank = draw.args.rank("self");
  for (int64_t dim = 0, count = draw.random.Between(1, std::min(rank + 1, 4));
       dim < count; ++dim) {
    const Param index = Indices(
        "", [=](const Args& a) { return a.size("self", dim); },
        [=](const Args&) { return shape; }, /*wraps=*/true);
    list.tensors.push_back(
        draw.random.Percent(35) ? std::nullopt : index.draw(draw).tensors[0]);
  }
  return list;
}

std::optional<Dims> IndexShape(const Args& a) {
  std::optional<Dims> shape = Dims();
  for (const auto& index : a["indices"].tensors) {
    if (index && shape) shape = BroadcastOf(*shape, index->shape);
  }
  return shape;
}

// The indices' dims go where theirs were if those are adjacent, and else first.
Dims IndexedShape(const Args& a) {
  const Tensors& indices = a["indices"].tensors;
  const std::optional<Dims> inner = IndexShape(a);
  if (!inner || std::ssize(indices) > a.rank("self")) a.Moot();
  Dims shape;
  Dims kept_before;
  for (int dim = 0; dim < a.rank("self"); ++dim) {
    if (dim < std::ssize(indices) && indices[dim]) {
      kept_before.push_back(std::ssize(shape));
    } else {
      shape.push_back(a.size("self", dim));
    }
  }
  const bool adjacent =
      !kept_before.empty() && kept_before.front() == kept_before.back();
  if (inner)
    shape.insert(shape.begin() + (adjacent ? kept_before[0] : 0),
                 inner->begin(), inner->end());
  return shape;
}

Constraint EachIndex(
    std::string name,
    const std::function<bool(const TensorSample&, int64_t size)>& holds) {
  return {std::move(name), [holds](const Args& a) {
            const Tensors& indices = a["indices"].tensors;
            for (int dim = 0;
                 dim < std::min<int64_t>(std::ssize(indices), a.rank("self"));
                 ++dim) {
              if (indices[dim] && !holds(*indices[dim], a.size("self", dim)))
                return false;
            }
            return true;
          }};
}

void AddByIndices(SpecTable& specs) {
  const Param self = TensorIn("self");
  const Param indices = {"indices", DrawIndices};
  const Constraint in_range =
      EachIndex("indices.range", [](const TensorSample& index, int64_t size) {
        return std::ranges::all_of(
            index.Make().ToVector(),
            [limit = static_cast<double>(size)](double value) {
              return value >= -limit && value < limit;
            });
      });
  std::vector<Constraint> constraints = {
      Assume([](const Args& a) {
        return std::ranges::any_of(a["indices"].tensors,
                                   [](const auto& x) { return x.has_value(); });
      }),
      // Where there is nothing to look up, PyTorch looks at no index.
      Assume([=](const Args& a) {
        return Layout{IndexedShape(a)}.numel() > 0 || in_range.holds(a);
      }),
      {"indices.count",
       [](const Args& a) {
         return std::ssize(a["indices"].tensors) <= a.rank("self");
       }},
      {"indices.broadcast",
       [](const Args& a) { return IndexShape(a).has_value(); }},
      EachIndex("indices.dtype", [](const TensorSample& index,
                                    int64_t) { return !IsFloat(index.dtype); }),
      in_range};
  specs.Add("_unsafe_index.Tensor index.Tensor", {self, indices}, constraints);

  const Param values = TensorIn("values", {.shape = IndexedShape});
  constraints.push_back(SameDType({"self", "values"}));
  constraints.push_back({"values.shape", [](const Args& a) {
                           const Dims place = IndexedShape(a);
                           Dims shape = a.shape("values");
                           while (shape.size() > place.size() && shape[0] == 1)
                             shape.erase(shape.begin());
                           return BroadcastOf(shape, place) == place;
                         }});
  // PyTorch is stricter about that when it accumulates, and with a 0-d index.
  constraints.push_back(Assume([](const Args& a) {
    return a.rank("values") <= std::ssize(IndexedShape(a)) ||
           (!a.flag("accumulate") &&
            std::ranges::none_of(a["indices"].tensors, [](const auto& x) {
              return x && x->shape.empty();
            }));
  }));
  specs.Add("_unsafe_index_put index_put",
            {self, indices, values, Bool("accumulate")}, constraints);

  // This one checks nothing, and takes no negative index.
  for (Constraint& constraint : constraints) constraint = Assume(constraint);
  constraints.insert(
      constraints.end(),
      {Assume(IsMask("mask")), Assume(BroadcastsTo("mask", IndexedShape)),
       Assume(BroadcastsTo("values", IndexedShape))});
  // The executor refuses more beside a mask.
  constraints.push_back(
      Assume([](const Args& a) { return a["indices"].tensors.size() < 4; }));
  specs.Add("_unsafe_masked_index_put_accumulate",
            {self, Late(Mask("mask", IndexedShape)), indices, values},
            constraints);
}

Dims Sliced(const Args& a) {
  const int64_t size = SizeAlong()(a);
  auto bound = [&](Name name, int64_t if_none) {
    const int64_t given = a.has(name) ? a.integer(name) : if_none;
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  if (a.integer("step") < 1) a.Moot();
  const int64_t step = std::max<int64_t>(a.integer("step"), 1);
  return WithDim(a, std::max<int64_t>(
                        bound("end", size) - bound("start", 0) + step - 1, 0) /
                        step);
}

void AddViewScatters(SpecTable& specs) {
  const Param self = TensorIn("self");
  auto source = [](const ShapeFn& shape) {
    return Late(TensorIn(
        "src", {.shape = shape, .low = 0, .elements = Elements::kAny}));
  };
  const Constraint has_dims = RankIn("self", 1, 9);
  specs.Add("slice_scatter",
            {self, source(Sliced), Dim(), OrNone(Int("start", -7, 7)),
             OrNone(Int("end", -7, 7)), Int("step", 0, 3)},
            {has_dims, IsDimOf(), AtLeast("step", 1), ShapeIs("src", Sliced)});
  const ShapeFn selected = [](const Args& a) {
    return WithDim(a, std::nullopt);
  };
  specs.Add("select_scatter",
            {self, source(selected), Dim(), Int("index", -7, 6)},
            {has_dims,
             IsDimOf(),
             ShapeIs("src", selected),
             {"index.range", [](const Args& a) {
                return a.integer("index") >= -SizeAlong()(a) &&
                       a.integer("index") < SizeAlong()(a);
              }}});
}

// Tensors that mostly differ in one dim alone.
SampleArgument DrawParts(const Draw& draw) {
  SampleArgument list = TensorIn("").draw(draw);
  list.kind = SampleArgument::Kind::kTensorList;
  const std::vector<SampleArgument> first = {list};
  const Args earlier(first);
  Dims shape = list.tensors[0]->shape;
  const int dim =
      draw.args.Wrap(draw.args.integer("dim"), static_cast<int>(shape.size()));
  for (int64_t more = draw.random.Between(0, 2); more > 0; --more) {
    if (!shape.empty()) shape[dim] = draw.random.Between(1, 4);
    Dims own = draw.random.Percent(10) ? Dims{0} : shape;
    const Param part =
        TensorIn("", {.shape = [=](const Args&) { return own; }});
    list.tensors.push_back(
        part.draw({draw.random, draw.edge, earlier}).tensors[0]);
  }
  return list;
}

// An empty vector may stand among tensors of any rank.
std::vector<Dims> JoinedShapes(const Args& a) {
  std::vector<Dims> shapes;
  for (const auto& part : a["tensors"].tensors) {
    if (part->shape != Dims{0}) shapes.push_back(part->shape);
  }
  if (shapes.empty()) shapes.push_back({static_cast<int64_t>(a.Moot())});
  return shapes;
}

bool PartsAgree(const Args& a) {
  std::vector<Dims> shapes = JoinedShapes(a);
  const int dim = a.Wrap(a.integer("dim"), static_cast<int>(shapes[0].size()));
  for (Dims& shape : shapes) {
    if (dim < std::ssize(shape)) shape[dim] = 0;
  }
  return std::ranges::count(shapes, shapes[0]) == std::ssize(shapes);
}

bool CropsWithin(const Args& a) {
  const Dims pad = a.integers("pad");
  for (int64_t i = 0; i + 1 < std::ssize(pad); i += 2) {
    if (a.size("self", -1 - i / 2) + std::min<int64_t>(pad[i], 0) +
            std::min<int64_t>(pad[i + 1], 0) <
        0)
      return false;
  }
  return true;
}

void AddJoins(SpecTable& specs) {
  const Param self = TensorIn("self");
  specs.Add("cat", {Late({"tensors", DrawParts}), Int("dim", -4, 3)},
            {{"tensors.rank",
              [](const Args& a) { return !JoinedShapes(a)[0].empty(); }},
             {"dim.range",
              [](const Args& a) {
                const int64_t rank =
                    std::max<int64_t>(std::ssize(JoinedShapes(a)[0]), 1);
                return a.integer("dim") >= -rank && a.integer("dim") < rank;
              }},
             {"tensors.shape", PartsAgree}});
  specs.Add(
      "constant_pad_nd",
      {self, Ints("pad", {0, 2, 2, 3, 4}, -2, 2), OneOf("value", {0, 3, 2.5})},
      {LengthIn("pad", {0, 2, 4}),
       {"pad.dims",
        [](const Args& a) {
          return std::ssize(a.integers("pad")) / 2 <= a.rank("self");
        }},
       {"pad.crop", CropsWithin}});
  specs.Add("flip", {self, Ints("dims", {0, 1, 1, 2}, -4, 3)},
            {IsDimOf("dims"), NamesDimsOnce("dims")});
  specs.Add("prims::rev", {self, Ints("dims", {0, 1, 1, 2}, 0, 3)},
            {IsDimOf("dims"), NamesDimsOnce("dims")});
  specs.Add("repeat",
            {TensorIn("self", {.max_rank = 3}),
             Literal("repeats",
                     [](const Draw& draw) {
                       Dims counts(draw.random.Between(0, 4));
                       for (int64_t& count : counts)
                         count = draw.random.Pick({1, 1, 1, 1, 2, 2, 3, 0, -1});
                       return Argument::ListOf(counts);
                     })},
            {AtLeast("repeats", 0),
             {"repeats.length", [](const Args& a) {
                return std::ssize(a.integers("repeats")) >= a.rank("self");
              }}});
}

}  // namespace

void AddIndexSpecs(SpecTable& specs) {
  for (auto* add :
       {AddByElement, AddByRow, AddByIndices, AddViewScatters, AddJoins})
    add(specs);
}

}  // namespace autochunk::opcheck
