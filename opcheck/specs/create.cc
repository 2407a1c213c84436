// Specs of ops that make a tensor from scalars.

#include "graph/device.h"
#include "opcheck/specs/table.h"
#include "opcheck/specs/vocabulary.h"

namespace autochunk::opcheck {

void AddCreateSpecs(SpecTable& specs) {
  const Param value = OneOf("fill_value", {0, 3, 2.5, true});
  const Param dtype = Keyword(OrNone(DTypeArg()));
  specs.Add("full", {Ints("size", {0, 1, 2, 2, 3}, -1, 5), value, dtype},
            {AtLeast("size", 0)});
  specs.Add("full_like", {TensorIn("self"), value, dtype});
  specs.Add("scalar_tensor", {value, dtype});
  specs.Add("prims::iota",
            {Int("length", -1, 8), Keyword(Int("start", -3, 3)),
             Keyword(Int("step", -2, 2)),
             Keyword(OneOf("dtype", {DType::kI64, DType::kI32})),
             Keyword(OneOf("device", {DeviceArgument("cpu")})),
             Keyword(OneOf("requires_grad", {false}))},
            {AtLeast("length", 0), {"step.zero", [](const Args& a) {
                                      return a.integer("step") != 0;
                                    }}});
}

}  // namespace autochunk::opcheck
