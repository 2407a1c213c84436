// Where the op families declare their schemas.

#ifndef AUTOCHUNK_GRAPH_OPS_TABLE_H_
#define AUTOCHUNK_GRAPH_OPS_TABLE_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/schema.h"

namespace autochunk {

class SchemaTable {
 public:
  using Infer = absl::StatusOr<Type> (*)(const Node&);

  // Adds each op in `names`, which are separated by spaces and default to the
  // aten namespace ("mm prims::fma"). `parameters` reads "Tensor self, int[]?
  // dim=None".
  void Add(absl::string_view names, absl::string_view parameters, OpKind kind,
           Infer infer, ResultType result_type = ResultType::kSame);

  // Narrows the dtypes of ops that have been added.
  void Restrict(DTypes dtypes, absl::string_view names);

  const absl::flat_hash_map<std::string, OpSchema>& schemas() const {
    return schemas_;
  }

 private:
  absl::flat_hash_map<std::string, OpSchema> schemas_;
};

// Splits a list of names as SchemaTable::Add does.
std::vector<std::string> QualifiedOpNames(absl::string_view names);

void AddBatchedSchemas(SchemaTable& table);
void AddCreateSchemas(SchemaTable& table);
void AddIndexSchemas(SchemaTable& table);
void AddMatmulSchemas(SchemaTable& table);
void AddPointwiseSchemas(SchemaTable& table);
void AddReduceSchemas(SchemaTable& table);
void AddScalarSchemas(SchemaTable& table);
void AddViewSchemas(SchemaTable& table);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_OPS_TABLE_H_
