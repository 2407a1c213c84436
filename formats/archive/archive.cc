#include "formats/archive.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "formats/archive/exported_program.h"
#include "formats/archive/zip_file.h"
#include "formats/support/format.h"
#include "formats/support/limits.h"
#include "formats/text.h"

namespace autochunk {
namespace {

using foreign::Json;
using foreign::Optional;

constexpr absl::string_view kPrograms = "models/";
constexpr absl::string_view kJson = ".json";

// What a zip without a program is instead.
absl::Status NoProgram(const Zip& zip) {
  auto has = [&](absl::string_view part) {
    return std::ranges::any_of(zip.entries(), [&](const Zip::Entry& entry) {
      return absl::StrContains(entry.name, part);
    });
  };
  if (has("serialized_exported_program.json"))
    return Invalid(
        "this is the archive format of PyTorch 2.7 and before; load "
        "and save it with a later one");
  if (has("data/aotinductor/"))
    return Invalid(
        "this is a package that AOTInductor has compiled; give the "
        "archive that it was compiled from");
  return Invalid("this zip file has no exported program",
                 has("data.pkl") ? "; it is from torch.save or torch.jit.save, "
                                   "not from torch.export.save"
                                 : "");
}

// The warning for a schema that we can read.
absl::StatusOr<std::string> CheckVersion(const Json& program) {
  const Json& version = program.at("schema_version");
  const int64_t major = foreign::Integer(version.at("major"));
  const int64_t minor = foreign::Integer(version.at("minor"));
  if (major == kExportSchemaMajor && minor <= kExportSchemaMinor) return "";
  std::string message = absl::StrCat(
      "the export schema version is ", major, ".", minor,
      "; this autochunk knows ", kExportSchemaMajor, ".", kExportSchemaMinor);
  if (major != kExportSchemaMajor) return Invalid(message);
  return message;
}

// All of them, since those that we do not read are written back too.
absl::Status CheckExpressions(const Json& json) {
  if (!json.is_structured()) return absl::OkStatus();
  if (const Json& text = Optional(json, "expr_str"); text.is_string()) {
    AC_RETURN_IF_ERROR(CheckSympy(foreign::Text(text)));
  }
  for (const Json& part : json) {
    AC_RETURN_IF_ERROR(CheckExpressions(part));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<GraphFile>> ReadArchive(Source& source) {
  if (!Zip::HasSignature(source.file().head())) return std::nullopt;
  absl::StatusOr<Archive> archive = Archive::Open(std::move(source.file()));
  AC_RETURN_IF_ERROR(Within(source.name(), archive.status()));
  const std::vector<std::string> names = archive->ProgramNames();
  AC_ASSIGN_OR_RETURN(const size_t index, source.Choose(names));
  absl::StatusOr<Graph> graph = archive->Read(index);
  AC_RETURN_IF_ERROR(Within(source.name(), graph.status()));
  return GraphFile{*std::move(graph),
                   archive->hints(),
                   {},
                   *std::move(archive),
                   std::ssize(names)};
}

absl::Status WriteArchive(const Graph& graph, const GraphFile& origin,
                          const std::string& path) {
  return origin.archive->Write(graph, path);
}

}  // namespace

const Format kArchiveFormat = {".pt2", ReadArchive, WriteArchive};

absl::StatusOr<Archive> Archive::Open(InputFile file) {
  Archive archive;
  AC_ASSIGN_OR_RETURN(Zip zip, Zip::Open(std::move(file)));
  archive.zip_ = std::make_shared<const Zip>(std::move(zip));
  std::set<absl::string_view> names;
  for (const Zip::Entry& entry : archive.zip_->entries()) {
    if (!names.insert(entry.name).second)
      return Invalid("the archive has two entries ",
                     Shortened(entry.name, 200));
    // As in PyTorch, the first entry tells.
    if (names.size() == 1)
      archive.root_ = entry.name.substr(0, entry.name.find('/') + 1);
    if (absl::StartsWith(entry.name, absl::StrCat(archive.root_, kPrograms)) &&
        absl::EndsWith(entry.name, kJson))
      archive.programs_.push_back(&entry);
  }
  if (archive.programs_.empty()) return NoProgram(*archive.zip_);
  return archive;
}

std::vector<std::string> Archive::ProgramNames() const {
  std::vector<std::string> names;
  for (const Zip::Entry* entry : programs_) {
    names.emplace_back(absl::StripSuffix(
        absl::string_view(entry->name).substr(root_.size() + kPrograms.size()),
        kJson));
  }
  return names;
}

absl::StatusOr<std::string> Archive::ReadJson(const Zip::Entry& entry) const {
  if (entry.size > kMaxJsonBytes)
    return Invalid("it is larger than the limit of ",
                   FormatBytes(kMaxJsonBytes));
  if (entry.size > kSmallEntryBytes &&
      entry.size / kMaxExpansion > entry.compressed_size)
    return Invalid("it expands more than the limit of ", kMaxExpansion,
                   " times");
  std::string text(entry.size, '\0');
  AC_RETURN_IF_ERROR(zip_->Read(entry, text.data()));
  return text;
}

absl::StatusOr<Graph> Archive::Read(size_t index) {
  index_ = index;
  program_ = std::make_shared<ExportedProgram>();
  absl::StatusOr<Graph> graph =
      foreign::Guarded([&]() -> absl::StatusOr<Graph> {
        AC_ASSIGN_OR_RETURN(const std::string text,
                            ReadJson(*programs_[index]));
        AC_ASSIGN_OR_RETURN(program_->json, ParseTree(text));
        AC_ASSIGN_OR_RETURN(warning_, CheckVersion(program_->json));
        AC_RETURN_IF_ERROR(CheckExpressions(program_->json));
        return ReadProgram(*program_);
      });
  if (!graph.ok()) {
    return Invalid(Shortened(programs_[index]->name, 200), ": ",
                   graph.status().message(), warning_.empty() ? "" : "; ",
                   warning_);
  }
  printed_ = PrintText(*graph);
  return graph;
}

const Sizes& Archive::hints() const { return program_->hints; }

Sizes Archive::LeastSizes() const {
  // PyTorch lets 0 and 1 pass for a minimum of up to this.
  constexpr int64_t kUnenforced = 2;
  Sizes least;
  const foreign::Json& ranges =
      foreign::Optional(program_->json, "range_constraints");
  for (const auto& [symbol, hint] : hints()) {
    const foreign::Json& minimum =
        foreign::Optional(foreign::Optional(ranges, symbol.c_str()), "min_val");
    if (minimum.is_number_integer() && minimum > kUnenforced && minimum <= hint)
      least[symbol] = minimum.get<int64_t>();
  }
  return least;
}

std::vector<std::string> Archive::OutputNames() const {
  // Both the tree of the outputs and its keys are JSON within a string.
  auto parsed = [](const Json& text) {
    return text.is_string() ? ParseTree(foreign::Text(text)).value_or(Json())
                            : Json();
  };
  auto item = [](const Json& list, size_t index) {
    return list.is_array() && index < list.size() ? list[index] : Json();
  };
  const Json& module = Optional(program_->json, "graph_module");
  const Json tree = item(
      parsed(Optional(
          Optional(item(Optional(module, "module_call_graph"), 0), "signature"),
          "out_spec")),
      1);
  Json keys = parsed(Optional(tree, "context"));
  // A dataclass also lists its fields that are None.
  if (item(keys, 0).is_array()) keys = item(keys, 0);
  std::vector<std::string> leaves;
  size_t index = 0;
  for (const Json& child : Optional(tree, "children_spec")) {
    const Json key = item(keys, index++);
    for (std::vector<const Json*> pending = {&child}; !pending.empty();) {
      const Json* spec = pending.back();
      pending.pop_back();
      if (Optional(*spec, "type").is_null())
        leaves.push_back(spec == &child && key.is_string() ? foreign::Text(key)
                                                           : "");
      for (const Json& inner : Optional(*spec, "children_spec"))
        pending.push_back(&inner);
    }
  }
  // Updated buffers and the like are results too.
  std::vector<std::string> names;
  size_t next = 0;
  for (const Json& spec :
       Optional(Optional(module, "signature"), "output_specs")) {
    const bool is_users = spec.contains("user_output") && next < leaves.size();
    names.push_back(is_users ? leaves[next++] : "");
  }
  return names;
}

// By their names in the module.
absl::Status Archive::AddWeights(const std::string& folder,
                                 StoredTensors& weights) const {
  std::map<absl::string_view, const Zip::Entry*> files;
  for (const Zip::Entry& entry : zip_->entries()) {
    absl::string_view name = entry.name;
    if (absl::ConsumePrefix(&name, absl::StrCat(root_, "data/", folder, "/")))
      files[name] = &entry;
  }
  const auto index = files.find(
      absl::StrCat(ProgramNames()[index_], "_", folder, "_config.json"));
  if (index == files.end()) return absl::OkStatus();
  AC_ASSIGN_OR_RETURN(const std::string text, ReadJson(*index->second));
  AC_ASSIGN_OR_RETURN(const Json config, ParseTree(text));
  for (const auto& [name, payload] : foreign::Members(config.at("config"))) {
    const auto file = files.find(foreign::Text(payload.at("path_name")));
    if (payload.at("use_pickle") == true || file == files.end()) continue;
    const Json& meta = payload.at("tensor_meta");
    const Type type = ReadTensorMeta(meta, *program_);
    const std::optional<Layout> layout =
        type.tensor() == nullptr ? std::nullopt
                                 : Layout::Declared(*type.tensor(), {});
    if (!layout) continue;
    StoredTensor tensor{type.tensor()->dtype, *layout, file->second->size,
                        [zip = zip_, entry = file->second](char* storage) {
                          return zip->Read(*entry, storage);
                        }};
    tensor.layout.offset =
        foreign::Integer(meta.at("storage_offset").at("as_int"));
    AC_RETURN_IF_ERROR(
        Within(absl::StrCat("`", Printable(name), "`"), tensor.Check()));
    weights.emplace(name, std::move(tensor));
  }
  return absl::OkStatus();
}

absl::StatusOr<StoredTensors> Archive::Weights() const {
  return foreign::Guarded([&]() -> absl::StatusOr<StoredTensors> {
    StoredTensors stored;
    for (const char* folder : {"weights", "constants"}) {
      AC_RETURN_IF_ERROR(Within(folder, AddWeights(folder, stored)));
    }
    StoredTensors weights;
    const Json& signature =
        std::as_const(program_->json).at("graph_module").at("signature");
    for (const Json& spec : foreign::Items(signature.at("input_specs"))) {
      for (const std::string kind :
           {"parameter", "buffer", "tensor_constant"}) {
        const Json& input = Optional(spec, kind);
        if (input.is_null()) continue;
        const std::string& name = foreign::Text(input.at(kind + "_name"));
        const auto found = stored.find(name);
        if (found == stored.end())
          return Invalid("the weight `", Printable(name),
                         "` is missing, or is a pickle");
        weights.emplace(foreign::Text(input.at("arg").at("name")),
                        found->second);
      }
    }
    return weights;
  });
}

absl::Status Archive::Write(const Graph& graph, const std::string& path) const {
  const bool has_changed = PrintText(graph) != printed_;
  std::string json;
  if (has_changed) {
    AC_ASSIGN_OR_RETURN(json, WriteProgram(*program_, graph));
  }
  return StreamFileAtomically(path, [&](std::FILE* out) {
    return zip_->CopyTo(out, has_changed ? programs_[index_] : nullptr, json);
  });
}

}  // namespace autochunk
