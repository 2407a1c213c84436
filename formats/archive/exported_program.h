// The JSON of a torch.export.ExportedProgram, schema 8, as a graph and back.
// PyTorch defines it in torch/_export/serde/schema.py.

#ifndef AUTOCHUNK_FORMATS_ARCHIVE_EXPORTED_PROGRAM_H_
#define AUTOCHUNK_FORMATS_ARCHIVE_EXPORTED_PROGRAM_H_

#include <array>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "formats/archive/sympy_text.h"
#include "formats/json/foreign.h"
#include "graph/graph.h"

namespace autochunk {

inline constexpr int kExportSchemaMajor = 8;
// Later ones are compatible, by PyTorch's rule.
inline constexpr int kExportSchemaMinor = 20;

// A program's JSON, and what reading it has taught about writing it.
struct ExportedProgram {
  using Json = foreign::Json;

  // A named value: the kind of argument that names it, and its entry in the
  // table for that kind.
  struct Value {
    const char* kind;
    const Json* entry;
  };
  // How the calls of one op are written.
  struct Callee {
    std::string spelling;
    std::vector<std::string> parameters;  // As many as are passed by position.
    bool returns_list = false;
  };

  Json json;
  Sizes hints;  // The sizes of the example inputs.
  SymbolSpellings symbols;
  std::map<std::string, Callee> callees;         // By target.
  std::map<std::string, const Json*> constants;  // By Python source.
  std::map<std::string, Value> opaque_values;    // By type.
  std::map<std::shared_ptr<const Graph>, const Json*> subgraphs;
  std::map<Location, const Json*> metadata;
  // Of the outermost graph, by name.
  absl::flat_hash_map<std::string, const Json*> nodes;
  absl::flat_hash_map<std::string, std::pair<Type, const Json*>> values;
};

// Reads `program.json` and fills in the rest of `program`. The graph is
// verified, but a call that we would refuse is marked opaque instead.
absl::StatusOr<Graph> ReadProgram(ExportedProgram& program);

// The program with `graph`, which has the same inputs and as many results, in
// the place of its own.
absl::StatusOr<std::string> WriteProgram(const ExportedProgram& program,
                                         const Graph& graph);

// For the entry of a tensor. Unknown if it is not strided, or has a dtype or a
// size that we lack. Throws as foreign_json.h says.
Type ReadTensorMeta(const foreign::Json& meta, ExportedProgram& program);

// The kinds of argument that name a value, each with the table that describes
// such values.
struct ValueKind {
  const char* kind;
  const char* table;
};
inline constexpr std::array<ValueKind, 5> kValueKinds = {{
    {"as_tensor", "tensor_values"},
    {"as_sym_int", "sym_int_values"},
    {"as_sym_bool", "sym_bool_values"},
    {"as_sym_float", "sym_float_values"},
    {"as_custom_obj", "custom_obj_values"},
}};

// Null for any other kind.
inline const ValueKind* FindValueKind(absl::string_view kind) {
  for (const ValueKind& known : kValueKinds) {
    if (known.kind == kind) return &known;
  }
  return nullptr;
}

// The schema's enumerations, by the Python source of each member.
struct ExportEnum {
  const char* kind;
  int number;
  absl::string_view source;
};
inline constexpr std::array<ExportEnum, 25> kExportEnums = {{
    {"as_scalar_type", 1, "torch.uint8"},
    {"as_scalar_type", 2, "torch.int8"},
    {"as_scalar_type", 3, "torch.int16"},
    {"as_scalar_type", 4, "torch.int32"},
    {"as_scalar_type", 5, "torch.int64"},
    {"as_scalar_type", 6, "torch.float16"},
    {"as_scalar_type", 7, "torch.float32"},
    {"as_scalar_type", 8, "torch.float64"},
    {"as_scalar_type", 9, "torch.complex32"},
    {"as_scalar_type", 10, "torch.complex64"},
    {"as_scalar_type", 11, "torch.complex128"},
    {"as_scalar_type", 12, "torch.bool"},
    {"as_scalar_type", 13, "torch.bfloat16"},
    {"as_scalar_type", 28, "torch.uint16"},
    {"as_scalar_type", 29, "torch.float8_e4m3fn"},
    {"as_scalar_type", 30, "torch.float8_e5m2"},
    {"as_scalar_type", 31, "torch.float8_e4m3fnuz"},
    {"as_scalar_type", 32, "torch.float8_e5m2fnuz"},
    {"as_scalar_type", 34, "torch.uint32"},
    {"as_scalar_type", 35, "torch.uint64"},
    {"as_memory_format", 1, "torch.contiguous_format"},
    {"as_memory_format", 2, "torch.channels_last"},
    {"as_memory_format", 3, "torch.channels_last_3d"},
    {"as_memory_format", 4, "torch.preserve_format"},
    {"as_layout", 7, "torch.strided"},
}};
inline constexpr int kStridedLayout = 7;
inline constexpr int kPositional = 1;
inline constexpr int kKeyword = 2;

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_ARCHIVE_EXPORTED_PROGRAM_H_
