// Specs of convolution, pooling, resampling, normalisation and distances.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "opcheck/specs/table.h"
#include "opcheck/specs/vocabulary.h"

namespace autochunk::opcheck {
namespace {

using Constraints = std::vector<Constraint>;

Constraints Join(Constraints a, const Constraints& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Booleans stand for all that is not a float: which integers these ops take
// depends on the device.
Param Floats(Name name, TensorDomain domain = {}) {
  domain.dtypes = {DType::kF64, DType::kF32, DType::kBool};
  domain.elements = Elements::kAny;
  return TensorIn(name, domain);
}

Param Shaped(Name name, const ShapeFn& shape) {
  return Floats(name, {.shape = shape});
}

Param OutputMask() {
  return Literal("output_mask", [](const Draw& draw) {
    const int64_t bits = draw.random.Pick({7, 7, 7, 1, 2, 3, 4, 5, 5, 6});
    return Argument::List({(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0});
  });
}

// Convolution.

int64_t ConvolvedSize(const Args& a, int dim) {
  const int64_t size = a.size("input", 2 + dim);
  const int64_t stride = std::max<int64_t>(a.at("stride", dim), 1);
  const int64_t span =
      (a.size("weight", 2 + dim) - 1) * a.at("dilation", dim) + 1;
  const int64_t padding = 2 * a.at("padding", dim);
  if (a.flag("transposed"))
    return (size - 1) * stride - padding + span + a.at("output_padding", dim);
  return size + padding < span ? 0 : (size + padding - span) / stride + 1;
}

Dims Convolved(const Args& a) {
  if (a.rank("input") != a.rank("weight")) a.Moot();
  Dims shape = {a.size("input", 0),
                a.flag("transposed") ? a.size("weight", 1) * a.integer("groups")
                                     : a.size("weight", 0)};
  for (int dim = 0; dim < a.rank("input") - 2; ++dim)
    shape.push_back(ConvolvedSize(a, dim));
  return shape;
}

Dims FittingWeight(const Args& a) {
  const int64_t groups = std::max<int64_t>(a.integer("groups"), 1);
  Dims shape = {3 * groups, a.size("input", 1) / groups};
  if (a.flag("transposed")) shape = {a.size("input", 1), 3};
  for (int dim = 2; dim < a.rank("input"); ++dim)
    shape.push_back(1 + (a.size("input", 0) + dim) % 3);
  return shape;
}

void AddConvolutions(SpecTable& specs) {
  auto per_dim = [](Name name, const Dims& values) {
    return Literal(name, [values](const Draw& draw) {
      Dims drawn(draw.random.Percent(20)
                     ? 1
                     : std::max(draw.args.rank("input") - 2, 1));
      for (int64_t& value : drawn) value = draw.random.Pick(values);
      return Argument::ListOf(drawn);
    });
  };
  const Param input = Floats("input", {.min_rank = 3, .max_rank = 5});
  const Param weight = Late(Shaped("weight", FittingWeight));
  const std::vector<Param> geometry = {per_dim("stride", {1, 1, 2, 3, 0}),
                                       per_dim("padding", {0, 0, 1, 2, -1}),
                                       per_dim("dilation", {1, 1, 2, 0}),
                                       Bool("transposed"),
                                       per_dim("output_padding", {0, 0, 1}),
                                       OneOf("groups", {1, 1, 1, 2, 0})};
  const Constraints common = {
      RankIn("input", 3, 9),
      Assume(RankIn("input", 0, 5)),
      DTypeIn("input", DTypes::kFloats),
      AtLeast("stride", 1),
      AtLeast("padding", 0),
      AtLeast("dilation", 1),
      AtLeast("groups", 1),
      Assume(NotEmpty("weight")),
      Assume([](const Args& a) {
        return a.numel("input") > 0 || a.size("input", 0) == 0;
      }),
      {"weight.rank",
       [](const Args& a) { return a.rank("weight") == a.rank("input"); }},
      {"groups.divide",
       [](const Args& a) {
         return a.size("weight", 0) %
                    std::max<int64_t>(a.integer("groups"), 1) ==
                0;
       }},
      {"channels",
       [](const Args& a) {
         return a.integer("groups") < 1 ||
                a.size("input", 1) ==
                    (a.flag("transposed")
                         ? a.size("weight", 0)
                         : a.size("weight", 1) * a.integer("groups"));
       }},
      {"output_padding.most",
       [](const Args& a) {
         for (int dim = 0; a.flag("transposed") && dim < a.rank("input") - 2;
              ++dim) {
           if (a.at("output_padding", dim) >=
               std::max(a.at("stride", dim), a.at("dilation", dim)))
             return false;
         }
         return true;
       }},
      {"kernel.fits", [](const Args& a) {
         const Dims shape = Convolved(a);
         return std::all_of(shape.begin() + 2, shape.end(),
                            [](int64_t size) { return size > 0; });
       }}};

  const ShapeFn channels = [](const Args& a) { return Dims{Convolved(a)[1]}; };
  std::vector<Param> params = {input, weight,
                               Late(OrNone(Shaped("bias", channels)))};
  params.insert(params.end(), geometry.begin(), geometry.end());
  specs.Add("convolution", params,
            Join(common, {ShapeIs("bias", channels),
                          SameDType({"input", "weight", "bias"})}));

  // Its own checks are few, since autograd is all that calls it.
  Constraints assumed =
      Join(common, {ShapeIs("grad_output", Convolved),
                    SameDType({"input", "weight", "grad_output"})});
  assumed.push_back({"", [](const Args& a) {
                       return a.flag("transposed") ||
                              std::ranges::count(a.integers("output_padding"),
                                                 1) == 0;
                     }});
  for (Constraint& constraint : assumed) constraint = Assume(constraint);
  params = {Late(Shaped("grad_output", Convolved), 2), input, weight,
            Late(Literal("bias_sizes", [channels](const Draw& draw) {
              return Argument::ListOf(channels(draw.args));
            }))};
  params.insert(params.end(), geometry.begin(), geometry.end());
  params.push_back(OutputMask());
  specs.Add("convolution_backward", params, assumed);
}

// Pooling and resampling, over the last `rank` dims.

Param Images(int rank) {
  return Floats("self", {.min_rank = rank + 1, .max_rank = rank + 2});
}

Constraints AreImages(int rank) {
  return {RankIn("self", rank + 1, rank + 2), DTypeIn("self", DTypes::kFloats),
          // Only a batch may be empty.
          Assume([rank](const Args& a) {
            const Dims shape = a.shape("self");
            return std::count(
                       shape.begin() + (a.rank("self") == rank + 2 ? 1 : 0),
                       shape.end(), 0) == 0;
          })};
}

ShapeFn Resized(
    int rank,
    const std::function<int64_t(const Args&, int dim, int64_t size)>& resize) {
  return [=](const Args& a) {
    Dims shape = a.shape("self");
    if (a.rank("self") < rank) a.Moot();
    for (int dim = 0; dim < rank && a.rank("self") >= rank; ++dim) {
      int64_t& size = shape[a.rank("self") - rank + dim];
      size = resize(a, dim, size);
    }
    return shape;
  };
}

Constraint LeavesSomething(int rank, const ShapeFn& shape) {
  return {"result.empty", [=](const Args& a) {
            const Dims sizes = shape(a);
            return std::all_of(
                sizes.end() - std::min<int64_t>(rank, std::ssize(sizes)),
                sizes.end(), [](int64_t size) { return size > 0; });
          }};
}

ShapeFn Pooled(int rank, bool dilates) {
  return Resized(rank, [dilates](const Args& a, int dim, int64_t size) {
    const int64_t stride = std::max<int64_t>(
        a.at(a.integers("stride").empty() ? "kernel_size" : "stride", dim), 1);
    const int64_t span =
        (a.at("kernel_size", dim) - 1) * (dilates ? a.at("dilation", dim) : 1) +
        1;
    const int64_t padding = a.at("padding", dim);
    int64_t steps = 0;
    while (a.flag("ceil_mode")
               ? (steps - 1) * stride + span < size + 2 * padding &&
                     steps * stride < size + padding
               : steps * stride + span <= size + 2 * padding)
      ++steps;
    return steps;
  });
}

void AddPools(SpecTable& specs, int rank) {
  const Dims lengths = {rank, rank, rank, 1, rank + 1};
  const std::vector<Param> window = {Images(rank),
                                     Ints("kernel_size", lengths, 0, 3),
                                     Ints("stride", {0, rank, rank, 1}, 0, 3),
                                     Ints("padding", lengths, -1, 2)};
  const Constraints slides =
      Join(AreImages(rank),
           {LengthIn("kernel_size", {1, rank}),
            LengthIn("padding", {1, rank}),
            AtLeast("kernel_size", 1),
            AtLeast("stride", 1),
            AtLeast("padding", 0),
            {"padding.most", [rank](const Args& a) {
               for (int dim = 0; dim < rank; ++dim) {
                 if (2 * a.at("padding", dim) > a.at("kernel_size", dim))
                   return false;
               }
               return true;
             }}});
  auto with_gradient = [](std::vector<Param> params, const ShapeFn& shape) {
    params.insert(params.begin(), Late(Shaped("grad_output", shape)));
    return params;
  };
  auto is_gradient = [](const ShapeFn& shape) {
    return Constraints{ShapeIs("grad_output", shape),
                       SameDType({"self", "grad_output"})};
  };

  ShapeFn pooled = Pooled(rank, /*dilates=*/false);
  std::vector<Param> params = window;
  params.insert(params.end(), {Bool("ceil_mode"), Bool("count_include_pad")});
  Constraints constraints = Join(slides, {LeavesSomething(rank, pooled)});
  if (rank == 3) {
    constraints.back() = {
        "kernel_size.most", [](const Args& a) {
          return std::ranges::all_of(Dims{0, 1, 2}, [&](int64_t dim) {
            return a.at("kernel_size", dim) <= a.size("self", dim - 3);
          });
        }};
  }
  if (rank > 1) {
    params.push_back(OneOf("divisor_override", {{}, {}, 3, 0}));
    constraints.push_back({"divisor_override.zero", [](const Args& a) {
                             return a.number("divisor_override") != 0;
                           }});
  }
  specs.Add(absl::StrCat("avg_pool", rank, "d"), params, constraints);
  if (rank > 1)
    specs.Add(absl::StrCat("avg_pool", rank, "d_backward"),
              with_gradient(params, pooled),
              Join(constraints, is_gradient(pooled)));

  specs.Add(
      absl::StrCat(rank == 1 ? "" : "_", "adaptive_avg_pool", rank, "d"),
      {Images(rank), Ints("output_size", {rank, rank, rank, rank + 1}, -1, 6)},
      Join(AreImages(rank),
           {LengthIn("output_size", {rank}), AtLeast("output_size", 0),
            Assume([](const Args& a) {
              return IsFloat(a.dtype("self")) ||
                     std::ranges::count(a.integers("output_size"), 0) == 0;
            })}));
  if (rank == 1) return;

  pooled = Pooled(rank, /*dilates=*/true);
  params = window;
  params.insert(params.end(),
                {Ints("dilation", {1, rank}, 0, 2), Bool("ceil_mode")});
  constraints =
      Join(slides, {AtLeast("dilation", 1), LeavesSomething(rank, pooled),
                    // Else a window may miss every element.
                    Assume([rank](const Args& a) {
                      for (int dim = 0; dim < rank; ++dim) {
                        if (a.at("dilation", dim) > a.size("self", dim - rank))
                          return false;
                      }
                      return true;
                    })});
  specs.Add(absl::StrCat("max_pool", rank, "d_with_indices"), params,
            constraints);
  const SizeFn plane = [rank](const Args& a) {
    return a.size("self", -1) * a.size("self", -2) *
           (rank == 3 ? a.size("self", -3) : 1);
  };
  std::vector<Param> indexed = params;
  indexed.push_back(Late(Indices("indices", plane, pooled)));
  specs.Add(absl::StrCat("max_pool", rank, "d_with_indices_backward"),
            with_gradient(indexed, pooled),
            Join(Join(constraints, is_gradient(pooled)),
                 {ShapeIs("indices", pooled), Assume(InRange("indices", plane)),
                  Assume([](const Args& a) {
                    return a.dtype("indices") == DType::kI64;
                  })}));
  if (rank == 3) return;

  // Inductor's own forms, which it calls with every list in full.
  Constraints in_full = constraints;
  for (const char* list : {"kernel_size", "stride", "padding", "dilation"})
    in_full.push_back(LengthIn(list, {2}));
  in_full.push_back(RankIn("self", 4, 4));
  for (Constraint& constraint : in_full) constraint = Assume(constraint);
  specs.Add("prims::_low_memory_max_pool_with_offsets", params, in_full);
  specs.Add(
      "prims::_low_memory_max_pool_offsets_to_indices",
      {TensorIn("self",
                {.dtypes = {DType::kI8}, .min_rank = 3, .low = 0, .high = 3}),
       Ints("kernel_size", {2}, 2, 3), Ints("input_size", {2}, 9, 20),
       Ints("stride", {2}, 1, 2), Ints("padding", {2}, 0, 1),
       Ints("dilation", {2}, 1, 2)},
      {Assume(RankIn("self", 2, 9)), Assume(NotEmpty("self"))});

  const ShapeFn any_size = Resized(2, [](const Args& a, int dim, int64_t) {
    return 1 + (a.numel("self") + dim) % 5;
  });
  specs.Add("_adaptive_avg_pool2d_backward",
            with_gradient({Images(2)}, any_size),
            Join(AreImages(2), {Assume(ShapeIs("grad_output", any_size)),
                                SameDType({"self", "grad_output"})}));
}

void AddPads(SpecTable& specs, int rank) {
  const int64_t count = int64_t{2} * rank;
  const std::vector<Param> params = {
      Images(rank), Ints("padding", {count, count, count, count + 1}, -1, 3)};
  const ShapeFn padded =
      Resized(rank, [count](const Args& a, int dim, int64_t size) {
        return size + a.at("padding", count - 2 - 2 * int64_t{dim}) +
               a.at("padding", count - 1 - 2 * int64_t{dim});
      });
  Constraints constraints = Join(
      AreImages(rank),
      {LengthIn("padding", {count}), Assume(LeavesSomething(rank, padded))});
  auto add = [&](absl::string_view mode) {
    const std::string name = absl::StrCat(mode, "_pad", rank, "d");
    specs.Add(name, params, constraints);
    Constraints assumed = Join(
        constraints,
        {ShapeIs("grad_output", padded), SameDType({"self", "grad_output"})});
    for (Constraint& constraint : assumed) constraint = Assume(constraint);
    specs.Add(name + "_backward",
              {Late(Shaped("grad_output", padded)), params[0], params[1]},
              assumed);
  };
  add("replication");
  constraints.push_back({"padding.most", [count](const Args& a) {
                           for (int64_t i = 0; i < count; ++i) {
                             if (a.at("padding", i) >=
                                 a.size("self", -1 - i / 2))
                               return false;
                           }
                           return true;
                         }});
  add("reflection");
}

void AddResampling(SpecTable& specs) {
  const Param images = Floats("self", {.min_rank = 4, .max_rank = 4});
  Constraints are_images = AreImages(2);
  are_images[0] = RankIn("self", 4, 4);
  const Param size = Ints("output_size", {2, 2, 2, 3}, 0, 8);
  const Constraints sized = Join(
      are_images, {LengthIn("output_size", {2}), AtLeast("output_size", 1)});
  const Param corners = Bool("align_corners");
  specs.Add("upsample_nearest2d", {images, size}, sized);
  specs.Add("upsample_bilinear2d", {images, size, corners}, sized);
  const Param factors =
      OneOf("scale_factors",
            {{}, Argument::List({2.0, 1.5}), Argument::List({1.0, 2.5})});
  const Constraints scaled =
      Join(sized, {{"one-of-two", [](const Args& a) {
                      return a.has("output_size") != a.has("scale_factors");
                    }}});
  specs.Add("upsample_nearest2d.vec", {images, OrNone(size), factors}, scaled);
  specs.Add("upsample_bilinear2d.vec", {images, OrNone(size), corners, factors},
            scaled);
}

void AddGridSamplers(SpecTable& specs, int dims) {
  const int rank = dims + 2;
  const std::string name = absl::StrCat("grid_sampler_", dims, "d");
  const ShapeFn grid = [dims](const Args& a) {
    Dims shape(dims + 2, 3);
    shape.front() = a.size("self", 0);
    shape[dims] = a.size("self", -1);
    shape.back() = dims;
    return shape;
  };
  std::vector<Param> params = {
      Floats("self", {.min_rank = rank, .max_rank = rank}),
      Floats("grid", {.shape = grid, .low = -2, .high = 2}),
      Int("interpolation_mode", 0, dims == 2 ? 2 : 1),
      Int("padding_mode", 0, 2), Bool("align_corners")};
  Constraints constraints = Join(
      AreImages(dims),
      {RankIn("grid", rank, rank),
       SameDType({"self", "grid"}),
       {"grid.batch",
        [](const Args& a) { return a.size("grid", 0) == a.size("self", 0); }},
       {"grid.last",
        [dims](const Args& a) { return a.size("grid", -1) == dims; }}});
  constraints[0] = RankIn("self", rank, rank);
  specs.Add(name, params, constraints);

  const ShapeFn sampled = [dims](const Args& a) {
    Dims shape = {a.size("self", 0), a.size("self", 1)};
    for (int dim = 1; dim <= dims; ++dim) shape.push_back(a.size("grid", dim));
    return shape;
  };
  params.insert(params.begin(), Late(Shaped("grad_output", sampled), 2));
  params.push_back(Literal("output_mask", [](const Draw& draw) {
    return Argument::List({draw.random.Percent(70), true});
  }));
  constraints = Join(constraints, {ShapeIs("grad_output", sampled),
                                   SameDType({"self", "grad_output"})});
  for (Constraint& constraint : constraints) constraint = Assume(constraint);
  specs.Add(name + "_backward", params, constraints);
}

// Normalisation.

void AddNorm(SpecTable& specs, Name name, const std::vector<Param>& sizes,
             const ShapeFn& parameters, const ShapeFn& statistics,
             const Constraints& fits) {
  const bool is_layer = name == "native_layer_norm";
  const Param input = Floats("input", {.min_rank = 2});
  const Param weight = Late(OrNone(Shaped("weight", parameters)));
  const Param bias = Late(OrNone(Shaped("bias", parameters)));
  auto ordered = [&](std::vector<Param> first,
                     const std::vector<Param>& tensors, Param last) {
    for (const auto* part :
         {is_layer ? &sizes : &tensors, is_layer ? &tensors : &sizes})
      first.insert(first.end(), part->begin(), part->end());
    first.push_back(std::move(last));
    return first;
  };
  const Constraints common =
      Join(fits, {DTypeIn("input", DTypes::kFloats),
                  ShapeIs("weight", parameters), Assume([](const Args& a) {
                    return a.numel("input") > 0 || a.size("input", 0) == 0;
                  })});
  specs.Add(name, ordered({input}, {weight, bias}, OneOf("eps", {0.125, 1e-5})),
            Join(common, {ShapeIs("bias", parameters),
                          SameDType({"input", "weight", "bias"})}));

  // Their own checks are few, since autograd is all that calls them.
  std::vector<Param> saved = {Late(Shaped("mean", statistics)),
                              Late(Shaped("rstd", statistics)),
                              Late(Shaped("weight", parameters))};
  Names tensors = {"input", "grad_out", "mean", "rstd", "weight"};
  Constraints assumed =
      Join(common, {ShapeIs("grad_out", ShapeOf("input")),
                    ShapeIs("mean", statistics), ShapeIs("rstd", statistics)});
  if (is_layer) {
    saved.push_back(Late(Shaped("bias", parameters)));
    tensors.emplace_back("bias");
    assumed.push_back(ShapeIs("bias", parameters));
  }
  assumed.push_back(SameDType(tensors));
  // PyTorch takes no notice of their strides.
  assumed.insert(assumed.end(), {IsContiguous("mean"), IsContiguous("rstd")});
  for (Constraint& constraint : assumed) constraint = Assume(constraint);
  specs.Add(absl::StrCat(name, "_backward"),
            ordered({Late(Shaped("grad_out", ShapeOf("input"))), input}, saved,
                    OutputMask()),
            assumed);
}

void AddNorms(SpecTable& specs) {
  const ShapeFn normalized = [](const Args& a) {
    return a.integers("normalized_shape");
  };
  auto last_dims = [](const Args& a, int64_t count) {
    const Dims shape = a.shape("input");
    return Dims(shape.end() - std::min(count, std::ssize(shape)), shape.end());
  };
  AddNorm(specs, "native_layer_norm",
          {IntsNear("normalized_shape",
                    [=](const Args& a) {
                      return last_dims(a, a.rank("input") > 3 ? 2 : 1);
                    })},
          normalized,
          [=](const Args& a) {
            Dims shape = a.shape("input");
            std::fill(shape.end() - std::min(std::ssize(normalized(a)),
                                             std::ssize(shape)),
                      shape.end(), 1);
            return shape;
          },
          {{"normalized_shape", [=](const Args& a) {
              return !normalized(a).empty() &&
                     normalized(a) == last_dims(a, std::ssize(normalized(a)));
            }}});

  const SizeFn batch = [](const Args& a) { return a.size("input", 0); };
  const SizeFn channels = [](const Args& a) { return a.size("input", 1); };
  const SizeFn plane = [=](const Args& a) {
    return Layout{last_dims(a, std::max(a.rank("input") - 2, 0))}.numel();
  };
  AddNorm(
      specs, "native_group_norm",
      {IntNear("N", batch), IntNear("C", channels), IntNear("HxW", plane),
       Int("group", 1, 3)},
      [=](const Args& a) { return Dims{channels(a)}; },
      [=](const Args& a) { return Dims{batch(a), a.integer("group")}; },
      {Assume(RankIn("input", 2, 9)),
       Assume([=](const Args& a) {
         return a.integer("N") == batch(a) && a.integer("C") == channels(a) &&
                a.integer("HxW") == plane(a);
       }),
       {"group.divides",
        [=](const Args& a) { return channels(a) % a.integer("group") == 0; }}});
}

// Distances.

Dims BatchOf(const Args& a, Name name) {
  Dims shape = a.shape(name);
  shape.resize(std::max(a.rank(name) - 2, 0));
  return shape;
}

void AddDistances(SpecTable& specs) {
  const Param first = Floats("x1", {.min_rank = 2});
  const Param second = Shaped("x2", [](const Args& a) {
    Dims shape = BatchOf(a, "x1");
    shape.insert(shape.end(), {7 - a.size("x1", -2), a.size("x1", -1)});
    return shape;
  });
  const Param p = OneOf("p", {2.0, 2.0, 1.0, 0.0, 1.5, 3.0, HUGE_VAL, -1.0});
  Constraints constraints = {
      RankIn("x1", 2, 9),
      RankIn("x2", 2, 9),
      DTypeIn("x1", DTypes::kFloats),
      SameDType({"x1", "x2"}),
      AtLeast("p", 0),
      {"points",
       [](const Args& a) { return a.size("x1", -1) == a.size("x2", -1); }},
      {"broadcast", [](const Args& a) {
         return BroadcastOf(BatchOf(a, "x1"), BatchOf(a, "x2")).has_value();
       }}};
  specs.Add("_cdist_forward",
            {first, second, p, OneOf("compute_mode", {{}, 2})}, constraints);

  const ShapeFn pairs = [](const Args& a) {
    Dims shape =
        BroadcastOf(BatchOf(a, "x1"), BatchOf(a, "x2")).value_or(Dims());
    shape.insert(shape.end(), {a.size("x1", -2), a.size("x2", -2)});
    return shape;
  };
  constraints =
      Join(constraints, {ShapeIs("grad_output", pairs), ShapeIs("cdist", pairs),
                         SameDType({"x1", "grad_output", "cdist"})});
  for (Constraint& constraint : constraints) constraint = Assume(constraint);
  specs.Add("_cdist_backward",
            {Late(Shaped("grad_output", pairs)), first, second, p,
             Floats("cdist", {.shape = pairs, .low = 0.5})},
            constraints);
}

}  // namespace

void AddBatchedSpecs(SpecTable& specs) {
  for (const int rank : {1, 2, 3}) {
    AddPools(specs, rank);
    AddPads(specs, rank);
  }
  for (const int dims : {2, 3}) AddGridSamplers(specs, dims);
  for (auto* add : {AddConvolutions, AddResampling, AddNorms, AddDistances})
    add(specs);
}

}  // namespace autochunk::opcheck
