// A client of the public headers as they were released. It must keep compiling
// and passing: add to it, but change nothing. See docs/compatibility.md.
//
// Each function is called with arguments of its released types, so a further
// overload or default argument passes, as does a member at the end of a struct.

#include <concepts>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "chunker/chunker.h"
#include "chunker/options.h"
#include "chunker/report.h"
#include "diagnose/bisect.h"
#include "formats/files.h"
#include "formats/json.h"
#include "formats/text.h"
#include "graph/builder.h"
#include "graph/graph.h"
#include "graph/verifier.h"
#include "gtest/gtest.h"
#include "rules/registry.h"
#include "rules/rule.h"

// The type comes last, since it may hold commas.
#define IS(expression, ...) \
  static_assert(std::is_same_v<decltype(expression), __VA_ARGS__>)
#define SAME(...) static_assert(std::is_same_v<__VA_ARGS__>)

namespace autochunk::released {

using absl::Status;
using absl::StatusOr;
using std::optional;
using std::string;
using std::vector;
using View = absl::string_view;

// Values for calls that are never run.
template <typename T>
const T& A();
template <typename T>
T& Mutable();
// Converts to no other number, so that a narrowed parameter fails.
template <typename T>
struct Exactly {
  template <std::same_as<T> U>
  operator U() const;  // NOLINT(google-explicit-constructor)
};
extern const Exactly<int64_t> kInt64;
extern const Exactly<size_t> kIndex;
extern const View kView;
extern const string kString;
extern const SymInt kSize;
extern Node* const kNode;

template <typename... Enum>
constexpr bool CountFromZero(Enum... values) {
  int next = 0;
  for (const int value : {static_cast<int>(values)...}) {
    if (value != next++) return false;
  }
  return true;
}

// graph/sym_int.h
SAME(Sizes, std::map<string, int64_t, std::less<>>);
SAME(Bindings, std::map<string, SymInt, std::less<>>);
static_assert(std::regular<SymInt> && std::convertible_to<int64_t, SymInt>);
IS(SymInt{A<int64_t>()}, SymInt);
IS(SymInt::Atom::name, string);
IS(SymInt::Atom::args, vector<SymInt>);
IS(SymInt::Atom::text, string);
IS(SymInt::Term::coefficient, int64_t);
IS(SymInt::Term::atoms, vector<std::shared_ptr<const SymInt::Atom>>);
IS(SymInt::Symbol(kString), SymInt);
IS(SymInt::Call(kString, A<vector<SymInt>>()), SymInt);
IS(kSize.is_constant(), bool);
IS(kSize.value(), int64_t);
IS(kSize.AsSymbol(), const string*);
IS(kSize.terms(), vector<SymInt::Term>);
IS(kSize.Substitute(A<Sizes>()), SymInt);
IS(kSize.Replace(A<Bindings>()), SymInt);
IS(kSize.Evaluate(A<Sizes>()), optional<int64_t>);
IS(kSize.CollectSymbols(Mutable<std::set<string>>()), void);
IS(kSize.overflowed(), bool);
IS(kSize.ExactDiv(kSize), optional<SymInt>);
IS(kSize.ToString(), string);
IS(kSize + kSize, SymInt);
IS(kSize - kSize, SymInt);
IS((kSize * kSize), SymInt);
IS(ProvablyDiffer(kSize, kSize), bool);

// graph/dtype.h
static_assert(CountFromZero(DType::kBool, DType::kU8, DType::kU16, DType::kU32,
                            DType::kU64, DType::kI8, DType::kI16, DType::kI32,
                            DType::kI64, DType::kF16, DType::kBF16, DType::kF32,
                            DType::kF64, DType::kF8E4M3, DType::kF8E5M2,
                            DType::kF8E4M3Uz, DType::kF8E5M2Uz, DType::kC32,
                            DType::kC64, DType::kC128));
IS(ShortName(A<DType>()), View);
IS(DTypeFromShortName(kView), optional<DType>);
IS(TorchName(A<DType>()), View);
IS(DTypeFromTorchName(kView), optional<DType>);
IS(ItemSize(A<DType>()), int64_t);
IS(IsArithmetic(A<DType>()), bool);
IS(IsFloat(A<DType>()), bool);
IS(AccumulatorType(A<DType>()), DType);
IS(Promote(A<DType>(), A<DType>()), DType);

// graph/type.h
SAME(Shape, vector<SymInt>);
IS(Product(A<absl::Span<const SymInt>>()), SymInt);
IS(ToString(A<Shape>()), string);
static_assert(std::regular<TensorType> && std::regular<Type>);
IS(TensorType::dtype, DType);
IS(TensorType::shape, Shape);
IS(TensorType::strides, optional<Shape>);
IS(TensorType::device, string);
IS(A<TensorType>().rank(), int);
IS(A<TensorType>().numel(), SymInt);
IS(A<TensorType>().With(A<Shape>()), TensorType);
IS(A<TensorType>().With(A<DType>()), TensorType);
static_assert(std::convertible_to<TensorType, Type> &&
              std::convertible_to<SymInt, Type>);
IS(Type::Tuple(A<vector<Type>>()), Type);
IS(Type::Opaque(kString), Type);
IS(A<Type>().is_unknown(), bool);
IS(A<Type>().tensor(), const TensorType*);
IS(A<Type>().size(), const SymInt*);
IS(A<Type>().tuple(), const vector<Type>*);
IS(A<Type>().opaque(), const string*);
IS(A<Type>().leading_tensor(), const TensorType*);
IS(A<Type>().Replace(A<Bindings>()), Type);
IS(A<Type>().CollectSymbols(Mutable<std::set<string>>()), void);
IS(A<Type>().Numel(A<Sizes>()), optional<int64_t>);
IS(A<Type>().Bytes(A<Sizes>()), optional<int64_t>);
IS(A<Type>().ToString(), string);
IS(A<Type>().Brief(), string);

// graph/argument.h
using Kind = Argument::Kind;
using Visit = std::function<void(const Argument&)>;
using Replace = std::function<Argument(const Argument&)>;
static_assert(CountFromZero(Kind::kNone, Kind::kBool, Kind::kInt, Kind::kFloat,
                            Kind::kNode, Kind::kString, Kind::kExpr,
                            Kind::kList, Kind::kTuple, Kind::kDict,
                            Kind::kSlice));
SAME(Arguments, vector<Argument>);
SAME(Keywords, vector<std::pair<string, Argument>>);
template <typename... From>
constexpr bool kAreArguments = (std::convertible_to<From, Argument> && ...);
static_assert(std::semiregular<Argument> &&
              kAreArguments<bool, int, int64_t, size_t, double, Node*, DType>);
IS(Argument::String(kString), Argument);
IS(Argument::Expr(kString), Argument);
IS(Argument::Container(A<Kind>(), A<Arguments>()), Argument);
IS(Argument::List(A<Arguments>()), Argument);
IS(Argument::ListOf(A<vector<int>>()), Argument);
IS(A<Argument>().kind(), Kind);
IS(A<Argument>().is_none(), bool);
IS(A<Argument>().is_int(), bool);
IS(A<Argument>().is_number(), bool);
IS(A<Argument>().is_sequence(), bool);
IS(A<Argument>().is_container(), bool);
IS(A<Argument>().integer(), int64_t);
IS(A<Argument>().boolean(), bool);
IS(A<Argument>().number(), double);
IS(A<Argument>().text(), const string&);
IS(A<Argument>().items(), const Arguments&);
IS(A<Argument>().node(), Node*);
IS(A<Argument>().tensor(), const TensorType*);
IS(A<Argument>().size(), optional<SymInt>);
IS(A<Argument>().dtype(), optional<DType>);
IS(A<Argument>().integers(), vector<int64_t>);
IS(A<Argument>().shape(), Shape);
IS(A<Argument>().ForEachSlot(A<Visit>()), void);
IS(A<Argument>().MapSlots(A<Replace>()), Argument);
IS(A<Argument>().ToString(), string);

// graph/node.h
SAME(Location, std::shared_ptr<const SourceLocation>);
static_assert(std::regular<SourceLocation> && std::regular<Tags>);
IS(SourceLocation::file, string);
IS(SourceLocation::line, int64_t);
IS(SourceLocation::function, string);
IS(SourceLocation::code, string);
IS(SourceLocation::backward, bool);
static_assert(CountFromZero(Op::kPlaceholder, Op::kGetAttr, Op::kCallFunction,
                            Op::kCallMethod, Op::kCallModule, Op::kOutput));
IS(Tags::pointwise, bool);
IS(Tags::mutates, bool);
IS(Tags::opaque, bool);
IS(NodeSpec::op, Op);
IS(NodeSpec::target, string);
IS(NodeSpec::args, Arguments);
IS(NodeSpec::kwargs, Keywords);
IS(NodeSpec::type, Type);
IS(NodeSpec::name, string);
IS(NodeSpec::location, Location);
IS(NodeSpec::tags, Tags);
IS(A<Node>().id(), int);
IS(A<Node>().graph(), const Graph&);
IS(A<Node>().spec(), const NodeSpec&);
IS(A<Node>().op(), Op);
IS(A<Node>().name(), const string&);
IS(A<Node>().target(), const string&);
IS(A<Node>().args(), const Arguments&);
IS(A<Node>().kwargs(), const Keywords&);
IS(A<Node>().type(), const Type&);
IS(A<Node>().location(), const Location&);
IS(A<Node>().tags(), const Tags&);
IS(A<Node>().inputs(), const vector<Node*>&);
IS(A<Node>().users(), const vector<Node*>&);
IS(A<Node>().schema(), const OpSchema*);
IS(A<Node>().Is(kView), bool);
IS(A<Node>().arg(kView), const Argument&);
IS(A<Node>().arg(kIndex), const Argument&);
IS(A<Node>().tensor(), const TensorType&);
IS(A<Node>().shape(), const Shape&);
IS(A<Node>().is_tangent(), bool);
IS(A<Node>().ForEachSlot(A<Visit>()), void);
IS(A<Node>().MapSlots(A<Replace>()), NodeSpec);
IS(A<Node>().MapInputs(A<NodeMap<Node*>>()), NodeSpec);
IS(kNode->set_type(A<Type>()), void);
IS(kNode->SetArguments(A<Arguments>(), A<Keywords>()), void);
IS(kNode->MakeOpaque(), void);
IS(kNode->ReplaceAllUsesWith(kNode), void);

// graph/graph.h
static_assert(std::movable<Graph> && std::default_initializable<Graph> &&
              std::is_nothrow_move_constructible_v<Graph>);
SAME(Graph::Subgraphs,
     std::map<string, std::shared_ptr<const Graph>, std::less<>>);
IS(A<Graph>().Clone(), Graph);
IS(A<Graph>().Clone(A<Sizes>()), Graph);
IS(Mutable<Graph>().Add(A<NodeSpec>()), Node*);
IS(Mutable<Graph>().Add(A<NodeSpec>(), kNode), Node*);
IS(Mutable<Graph>().AddInput(kString, A<Type>()), Node*);
IS(Mutable<Graph>().AddOutput(A<Arguments>()), Node*);
IS(Mutable<Graph>().ReserveNamesOf(A<Graph>()), void);
IS(Mutable<Graph>().set_name_prefix(kString), void);
IS(Mutable<Graph>().Rename(kNode, kString), void);
IS(Mutable<Graph>().Erase(kNode), void);
IS(Mutable<Graph>().EliminateDeadCode(), bool);
IS(Mutable<Graph>().AddSubgraph(kString, A<std::shared_ptr<const Graph>>()),
   string);
IS(A<Graph>().nodes(), vector<Node*>);
IS(A<Graph>().inputs(), vector<Node*>);
IS(A<Graph>().NodesSince(kIndex), vector<Node*>);
IS(A<Graph>().output(), Node*);
IS(A<Graph>().results(), Arguments);
IS(A<Graph>().Find(kView), Node*);
IS(A<Graph>().size(), size_t);
IS(A<Graph>().id_limit(), size_t);
IS(A<Graph>().subgraphs(), const Graph::Subgraphs&);
IS(A<Graph>().FindSubgraph(kView), const Graph*);
static_assert(std::semiregular<NodeMap<bool>>);
IS(NodeMap<bool>(A<Graph>()), NodeMap<bool>);
IS(NodeMap<bool>(A<Graph>(), true), NodeMap<bool>);
IS(Mutable<NodeMap<bool>>()[A<const Node*>()], bool&);
IS(A<NodeMap<bool>>()[A<const Node*>()], const bool&);
IS(A<NodeMap<bool>>().at(A<const Node*>()), const bool&);

// graph/builder.h
using Sources = std::map<string, Node*>;
IS(Builder(Mutable<Graph>()).graph(), Graph&);
IS(Mutable<Builder>().set_location(A<Location>()), void);
IS(Mutable<Builder>().set_before(kNode), void);
IS(Mutable<Builder>().Add(A<NodeSpec>()), Node*);
IS(Mutable<Builder>().Call(kString, A<Arguments>()), Node*);
IS(Mutable<Builder>().Call(kString, A<Arguments>(), A<Keywords>()), Node*);
IS(Mutable<Builder>().Size(kSize), Argument);
IS(Mutable<Builder>().SizeList(A<Shape>()), Argument);
IS(Mutable<Builder>().Reshape(kNode, A<Shape>()), Node*);
IS(Mutable<Builder>().Expand(kNode, A<Shape>()), Node*);
IS(Mutable<Builder>().Convert(kNode, A<DType>()), Node*);
IS(Mutable<Builder>().Narrow(kNode, 0, kSize, kSize), Node*);
IS(Mutable<Builder>().Element(kNode, kIndex), Node*);
IS(Mutable<Builder>().Full(A<TensorType>(), A<Argument>()), Node*);
IS(Mutable<Builder>().Iota(kSize, kSize, kString), Node*);
IS(Mutable<Builder>().Where(kNode, kNode, kNode), Node*);
IS(Mutable<Builder>().FromFront(kNode, kSize), Node*);
IS(IsComputable(kSize), bool);
IS(SymbolSources(A<Graph>()), Sources);
IS(IsComputableFrom(kSize, A<Sources>()), bool);

// graph/verifier.h
IS(Verify(A<Graph>()), Status);
IS(InferAndCheck(Mutable<Node>()), Status);

// rules/signature.h, and Merge
static_assert(CountFromZero(Merge::kConcat, Merge::kSum, Merge::kProduct,
                            Merge::kMax, Merge::kMin, Merge::kIndexOfPrevious));
static_assert(std::regular<Cut>);
SAME(AxisCut, Cut);
SAME(Factors, absl::InlinedVector<int, 2>);
SAME(DimMap, vector<Factors>);
IS(Cut::dim, int);
IS(Cut::outer, SymInt);
IS(Cut::inner, SymInt);
IS(A<Cut>().is_plain(), bool);
IS(Axis::size, SymInt);
IS(Axis::merge, optional<Merge>);
IS(Axis::is_positional, bool);
IS(Signature::Operand::slot, const Argument*);
IS(Signature::Operand::dims, DimMap);
IS(Signature::axes, vector<Axis>);
IS(Signature::operands, vector<Signature::Operand>);
IS(Signature::result, DimMap);
IS(Signature::elements, vector<DimMap>);
IS(Mutable<Signature>().AddAxis(A<Axis>()), int);
IS(A<Signature>().DimsOf(A<Argument>()), const DimMap*);
IS(A<Signature>().AxisFor(A<DimMap>(), A<Cut>()), optional<Cut>);
IS(A<Signature>().CutFor(A<DimMap>(), A<Cut>()), optional<Cut>);
IS(A<Signature>().ResultChunk(A<Type>(), A<Cut>(), kSize), Type);
IS(A<Signature>().ToString(), string);
IS(ChunkType(A<Type>(), A<Cut>(), kSize), Type);

// rules/rule.h
SAME(SignatureRule, std::function<optional<Signature>(const Node&)>);
SAME(Linearity, vector<vector<size_t>>);
SAME(Emitter, std::function<Node*(Builder&, Chunk)>);
IS(Chunk::whole, const Node&);
IS(Chunk::call, NodeSpec);
IS(Chunk::is_partial, bool);
IS(Chunk::offset, SymInt);
IS(Chunk::size, SymInt);
IS(Chunk::axis, int);
IS(Mutable<Chunk>().arg(kView), Argument&);
IS(Ranking::target, string);
IS(Ranking::merge, Merge);
IS(Rule::signature, SignatureRule);
IS(Rule::linearity, Linearity);
IS(Rule::emit, Emitter);
IS(Rule::ranking, optional<Ranking>);
IS(ParseAxes(kView), StatusOr<SignatureRule>);
IS(Axes(kView), SignatureRule);
IS(Pointwise(), SignatureRule);

// rules/registry.h
static_assert(std::semiregular<RuleRegistry>);
IS(RuleRegistry::BuiltIn(), const RuleRegistry&);
IS(Mutable<RuleRegistry>().Add(kView, A<Rule>()), void);
IS(A<RuleRegistry>().Find(A<Node>()), const Rule*);
IS(A<RuleRegistry>().SignatureOf(A<Node>()), optional<Signature>);
IS(A<RuleRegistry>().All(), std::map<string, const Rule*>);

// chunker/options.h
static_assert(std::copyable<MemoryBudget> && std::semiregular<Options>);
IS(MemoryBudget::Bytes(kInt64), MemoryBudget);
IS(MemoryBudget::Parse(kView), StatusOr<MemoryBudget>);
IS(A<MemoryBudget>().Resolve(kInt64), int64_t);
static_assert(CountFromZero(MemoryModel::kEager, MemoryModel::kFused));
static_assert(CountFromZero(Accumulate::kFloat32, Accumulate::kNative));
IS(Options::memory_budget, optional<MemoryBudget>);
IS(Options::num_chunks, optional<int64_t>);
IS(Options::accumulate, Accumulate);
IS(Options::drop_outputs, vector<string>);
IS(Options::sizes, Sizes);
IS(Options::unroll, bool);
IS(Options::memory_model, MemoryModel);
IS(Options::rules, const RuleRegistry*);

// chunker/report.h
static_assert(std::semiregular<Report>);
IS(ValueReport::name, string);
IS(ValueReport::type, string);
IS(ValueReport::bytes, int64_t);
IS(ValueReport::location, Location);
IS(LoopReport::type, string);
IS(LoopReport::dim, int);
IS(LoopReport::extent, int64_t);
IS(LoopReport::chunk_size, int64_t);
IS(LoopReport::chunks, int64_t);
IS(LoopReport::backward, bool);
IS(RegionReport::value, ValueReport);
IS(RegionReport::loops, vector<LoopReport>);
IS(RegionReport::merged, bool);
IS(Note::location, Location);
IS(Note::message, string);
IS(Remark::code, string);
IS(Remark::message, string);
IS(Remark::value, ValueReport);
IS(Remark::notes, vector<Note>);
IS(Remark::help, string);
IS(Remark::is_warning, bool);
IS(CurvePoint::peak, int64_t);
IS(CurvePoint::relative_time, double);
IS(Timeline::Sample::position, int64_t);
IS(Timeline::Sample::bytes, int64_t);
IS(Timeline::Sample::node, string);
IS(Timeline::Sample::location, Location);
IS(Timeline::nodes, int64_t);
IS(Timeline::backward, int64_t);
IS(Timeline::samples, vector<Timeline::Sample>);
IS(Timeline::at_peak, vector<ValueReport>);
IS(Timeline::others_at_peak, int64_t);
IS(Report::peak_before, int64_t);
IS(Report::peak_after, int64_t);
IS(Report::regions, vector<RegionReport>);
IS(Report::remarks, vector<Remark>);
IS(Report::curve, vector<CurvePoint>);
IS(Report::before, Timeline);
IS(Report::after, Timeline);
IS(A<Report>().has_warning(), bool);
IS(A<Report>().ToText(), string);
IS(A<Report>().ToText(true, true), string);
IS(A<Report>().ToJson(), string);
IS(A<Report>().ToHtml(kString), string);
IS(A<Report>().ToHtmlElement(kString), string);

// chunker/chunker.h
IS(ChunkGraph(Mutable<Graph>(), A<Options>()), StatusOr<Report>);

// diagnose/bisect.h
using Verdict = Finding::Verdict;
static_assert(CountFromZero(Verdict::kFound, Verdict::kNotOurs,
                            Verdict::kNeverFails, Verdict::kFlaky,
                            Verdict::kNeverRan));
IS(Finding::verdict, Verdict);
IS(Finding::backend, string);
IS(Finding::subsystem, string);
IS(Finding::number, int64_t);
IS(Finding::where, string);
IS(Finding::runs, int);
IS(Finding::summary, string);
IS(Bisect(A<Options>(), A<absl::FunctionRef<bool(const Options&)>>()), Finding);

// formats/text.h and formats/json.h
SAME(Drain, absl::FunctionRef<void(string&)>);
SAME(Attributes, std::map<string, string>);
IS(KeepAll(Mutable<string>()), void);
IS(Script::graph, Graph);
IS(Script::hints, Sizes);
IS(Script::attributes, Attributes);
IS(ParseScript(kView), StatusOr<Script>);
IS(ParseText(kView), StatusOr<Graph>);
IS(PrintText(A<Graph>()), string);
IS(PrintText(A<Graph>(), A<Attributes>(), A<Drain>()), string);
static_assert(kJsonFormat == "autochunk.graph" && kJsonVersion >= 1);
IS(ParseJson(kView), StatusOr<Graph>);
IS(PrintJson(A<Graph>()), string);
IS(PrintJson(A<Graph>(), A<Drain>()), string);

// formats/files.h
IS(GraphFile::graph, Graph);
IS(GraphFile::hints, Sizes);
IS(GraphFile::attributes, Attributes);
IS(GraphFile::archive, optional<Archive>);
IS(GraphFile::graphs, int64_t);
IS(OpenGraph(kString), StatusOr<GraphFile>);
IS(OpenGraph(kString, A<optional<int64_t>>()), StatusOr<GraphFile>);
IS(ReadGraph(kString), StatusOr<Graph>);
IS(SaveGraph(A<GraphFile>(), kString), Status);
IS(WriteGraph(A<Graph>(), kString), Status);
IS(IsArchiveName(kString), bool);
IS(CheckGraphExtension(kString), Status);
IS(CheckGraphExtension(kString, true), Status);

// Archive, and the types that it exposes
IS(Archive::Open(A<InputFile>()), StatusOr<Archive>);
IS(A<Archive>().ProgramNames(), vector<string>);
IS(Mutable<Archive>().Read(kIndex), StatusOr<Graph>);
IS(A<Archive>().hints(), const Sizes&);
IS(A<Archive>().warning(), const string&);
IS(A<Archive>().Weights(), StatusOr<StoredTensors>);
IS(A<Archive>().Write(A<Graph>(), kString), Status);
IS(InputFile::Open(kString), StatusOr<InputFile>);
IS(A<InputFile>().name(), const string&);
IS(A<InputFile>().head(), const string&);
IS(Mutable<InputFile>().ReadAll(), StatusOr<string>);
IS(Mutable<InputFile>().MakeSeekable(), Status);
IS(A<InputFile>().size(), int64_t);
IS(A<InputFile>().stream(), std::FILE*);
IS(A<InputFile>().ReadAt(kInt64, kInt64, A<char*>()), Status);
SAME(StoredTensors, std::map<string, StoredTensor>);
IS(StoredTensor::dtype, DType);
IS(StoredTensor::layout, Layout);
IS(StoredTensor::storage_bytes, int64_t);
IS(StoredTensor::read, std::function<Status(char*)>);
IS(A<StoredTensor>().Check(), Status);
IS(Layout::shape, vector<int64_t>);
IS(Layout::strides, vector<int64_t>);
IS(Layout::offset, int64_t);
IS(Layout::Contiguous(A<vector<int64_t>>()), Layout);
IS(Layout::Declared(A<TensorType>(), A<Sizes>()), optional<Layout>);
IS(A<Layout>().rank(), int);
IS(A<Layout>().numel(), int64_t);
IS(A<Layout>().is_contiguous(), bool);
IS(A<Layout>().Narrowed(0, kInt64, kInt64), Layout);
IS(A<Layout>().Narrowed(0, kInt64, kInt64, kInt64), Layout);
IS(A<Layout>().Without(0), Layout);
IS(A<Layout>().BroadcastTo(A<vector<int64_t>>()), Layout);
IS(A<Layout>().Reshaped(A<vector<int64_t>>()), optional<Layout>);

namespace {

// Whether these are the first members of an aggregate, in this order: a client
// may list their values without their names.
template <typename Struct, typename... Members>
bool InOrder(Members Struct::*... members) {
  const Struct object{};
  static_assert(std::is_aggregate_v<Struct>);
  // Each lies where the one before it ends, but for padding...
  size_t end = 0;
  auto follows = [&]<typename Member>(const Member& member) {
    const size_t start =
        (end + alignof(Member) - 1) / alignof(Member) * alignof(Member);
    end = start + sizeof(Member);  // NOLINT(bugprone-sizeof-expression)
    return reinterpret_cast<const char*>(&member) ==
           reinterpret_cast<const char*>(&object) + start;
  };
  // ...and nothing hides in the padding, or the values would not line up.
  static_assert(requires { Struct{std::declval<Members>()...}; });
  return (follows(object.*members) && ...);
}

TEST(ReleasedHeadersTest, GraphStructsKeepTheirOrder) {
  using Atom = SymInt::Atom;
  using Place = SourceLocation;
  EXPECT_TRUE(InOrder(&Atom::name, &Atom::args, &Atom::text));
  EXPECT_TRUE(InOrder(&SymInt::Term::coefficient, &SymInt::Term::atoms));
  EXPECT_TRUE(InOrder(&TensorType::dtype, &TensorType::shape,
                      &TensorType::strides, &TensorType::device));
  EXPECT_TRUE(InOrder(&Place::file, &Place::line, &Place::function,
                      &Place::code, &Place::backward));
  EXPECT_TRUE(InOrder(&Tags::pointwise, &Tags::mutates, &Tags::opaque));
  EXPECT_TRUE(InOrder(&NodeSpec::op, &NodeSpec::target, &NodeSpec::args,
                      &NodeSpec::kwargs, &NodeSpec::type, &NodeSpec::name,
                      &NodeSpec::location, &NodeSpec::tags));
  EXPECT_TRUE(InOrder(&Script::graph, &Script::hints, &Script::attributes));
  EXPECT_TRUE(InOrder(&GraphFile::graph, &GraphFile::hints,
                      &GraphFile::attributes, &GraphFile::archive,
                      &GraphFile::graphs));
  EXPECT_TRUE(InOrder(&StoredTensor::dtype, &StoredTensor::layout,
                      &StoredTensor::storage_bytes, &StoredTensor::read));
  EXPECT_TRUE(InOrder(&Layout::shape, &Layout::strides, &Layout::offset));
}

TEST(ReleasedHeadersTest, RuleStructsKeepTheirOrder) {
  EXPECT_TRUE(InOrder(&Cut::dim, &Cut::outer, &Cut::inner));
  EXPECT_TRUE(InOrder(&Axis::size, &Axis::merge, &Axis::is_positional));
  EXPECT_TRUE(InOrder(&Signature::Operand::slot, &Signature::Operand::dims));
  EXPECT_TRUE(InOrder(&Signature::axes, &Signature::operands,
                      &Signature::result, &Signature::elements));
  EXPECT_TRUE(InOrder(&Ranking::target, &Ranking::merge));
  EXPECT_TRUE(
      InOrder(&Rule::signature, &Rule::linearity, &Rule::emit, &Rule::ranking));
  Graph graph;
  const Chunk chunk{
      *graph.AddInput("x", {}), NodeSpec(), true, SymInt(1), SymInt(2), 3};
  EXPECT_TRUE(chunk.is_partial && chunk.offset == 1 && chunk.size == 2 &&
              chunk.axis == 3);
}

TEST(ReleasedHeadersTest, PassStructsKeepTheirOrder) {
  using Sample = Timeline::Sample;
  EXPECT_TRUE(InOrder(&Options::memory_budget, &Options::num_chunks,
                      &Options::accumulate, &Options::drop_outputs,
                      &Options::sizes, &Options::unroll, &Options::memory_model,
                      &Options::rules));
  EXPECT_TRUE(InOrder(&ValueReport::name, &ValueReport::type,
                      &ValueReport::bytes, &ValueReport::location));
  EXPECT_TRUE(InOrder(&LoopReport::type, &LoopReport::dim, &LoopReport::extent,
                      &LoopReport::chunk_size, &LoopReport::chunks,
                      &LoopReport::backward));
  EXPECT_TRUE(InOrder(&RegionReport::value, &RegionReport::loops,
                      &RegionReport::merged));
  EXPECT_TRUE(InOrder(&Note::location, &Note::message));
  EXPECT_TRUE(InOrder(&Remark::code, &Remark::message, &Remark::value,
                      &Remark::notes, &Remark::help, &Remark::is_warning));
  EXPECT_TRUE(InOrder(&CurvePoint::peak, &CurvePoint::relative_time));
  EXPECT_TRUE(InOrder(&Sample::position, &Sample::bytes, &Sample::node,
                      &Sample::location));
  EXPECT_TRUE(InOrder(&Timeline::nodes, &Timeline::backward, &Timeline::samples,
                      &Timeline::at_peak, &Timeline::others_at_peak));
  EXPECT_TRUE(InOrder(&Report::peak_before, &Report::peak_after,
                      &Report::regions, &Report::remarks, &Report::curve,
                      &Report::before, &Report::after));
  EXPECT_TRUE(InOrder(&Finding::verdict, &Finding::backend, &Finding::subsystem,
                      &Finding::number, &Finding::where, &Finding::runs,
                      &Finding::summary));
}

TEST(ReleasedHeadersTest, DefaultsStay) {
  const Options options;
  EXPECT_FALSE(options.memory_budget || options.num_chunks || options.unroll);
  EXPECT_EQ(options.accumulate, Accumulate::kFloat32);
  EXPECT_EQ(options.memory_model, MemoryModel::kEager);
  EXPECT_EQ(options.rules, &RuleRegistry::BuiltIn());
  EXPECT_EQ(TensorType().dtype, DType::kF32);
  EXPECT_EQ(NodeSpec().op, Op::kCallFunction);
  EXPECT_FALSE(Tags().pointwise || Tags().mutates || Tags().opaque);
  EXPECT_EQ(Axis().merge, Merge::kConcat);
  EXPECT_TRUE(Cut().is_plain());
}

}  // namespace
}  // namespace autochunk::released
