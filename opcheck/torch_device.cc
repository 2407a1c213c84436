// PyTorch, in a Python process that runs torch_worker.py. That file describes
// what the two say to each other.

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <sstream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "formats/json/tree.h"
#include "formats/text.h"
#include "opcheck/device.h"

namespace autochunk::opcheck {
namespace {

constexpr const char* kWorker =
#include "opcheck/torch_worker.inc"
    ;

OrderedJson ToJson(const Tensor& tensor) {
  return {std::string(TorchName(tensor.dtype)), tensor.shape(),
          tensor.layout.strides, tensor.layout.offset,
          absl::BytesToHexString(BytesOf(tensor))};
}

std::string RequestFor(const Job& job) {
  std::vector<OrderedJson> inputs;
  auto next = job.inputs.begin();
  for (const Node* input : job.graph->inputs()) {
    const SymInt* size = input->type().size();
    inputs.push_back(size == nullptr
                         ? ToJson(*next++)
                         : OrderedJson(size->Evaluate(job.sizes).value()));
  }
  std::vector<OrderedJson> buffers;
  for (const Destination& destination : job.destinations)
    buffers.push_back(ToJson(destination.tensor));
  const bool adds = !job.destinations.empty() && job.destinations[0].adds;
  return Dump({{"graph", PrintText(*job.graph)},
               {"inputs", inputs},
               {"buffers", buffers},
               {"adds", adds}}) +
         "\n";
}

template <typename T>
std::vector<T> ReadCounted(std::istream& words) {
  size_t count = 0;
  words >> count;
  std::vector<T> items(count);
  for (T& item : items) words >> item;
  return items;
}

absl::StatusOr<Outcome> ParseReply(absl::string_view reply) {
  if (absl::ConsumePrefix(&reply, "refused "))
    return Outcome{Outcome::Kind::kRefused, std::string(reply)};
  if (reply == "lacks") return Outcome{Outcome::Kind::kLacksVariant};
  if (!absl::ConsumePrefix(&reply, "done ")) return Invalid(reply);
  std::istringstream words{std::string(reply)};
  Outcome outcome{.mutated = ReadCounted<size_t>(words)};
  for (std::string name; words >> name;) {
    const std::optional<DType> dtype = DTypeFromTorchName(name);
    if (!dtype || !IsArithmetic(*dtype))
      return Invalid("results of type ", name, " cannot be compared");
    AC_ASSIGN_OR_RETURN(
        Tensor tensor,
        Allocator().Allocate(*dtype,
                             Layout::Contiguous(ReadCounted<int64_t>(words))));
    int64_t alias = 0;
    std::string hex;
    words >> alias >> hex;
    const std::string bytes =
        absl::HexStringToBytes(absl::StripPrefix(hex, "x"));
    if (bytes.size() != BytesOf(tensor).size())
      return absl::InternalError("PyTorch's reply is cut short");
    std::memcpy(tensor.storage.get(), bytes.data(), bytes.size());
    outcome.results.push_back(std::move(tensor));
    outcome.aliases.push_back(alias < 0 ? std::nullopt
                                        : std::optional<size_t>(alias));
  }
  return outcome;
}

class TorchDevice : public Device {
 public:
  TorchDevice(absl::string_view name, TorchOptions options)
      : name_(name), options_(std::move(options)) {}
  TorchDevice(const TorchDevice&) = delete;
  TorchDevice& operator=(const TorchDevice&) = delete;
  ~TorchDevice() override { Stop(); }

  absl::string_view name() const override { return name_; }
  bool runs_loops() const override { return false; }

  absl::StatusOr<std::vector<Outcome>> Run(
      const std::vector<Job>& jobs) override {
    std::vector<Outcome> outcomes;
    for (const Job& job : jobs) {
      if (socket_ < 0) {
        AC_RETURN_IF_ERROR(Start());
      }
      Send(RequestFor(job));
      std::optional<std::string> reply = Receive();
      if (!reply) {
        outcomes.push_back({Outcome::Kind::kCrashed, Stop()});
        continue;
      }
      absl::string_view text = *reply;
      if (absl::ConsumePrefix(&text, "last ")) Stop();
      AC_ASSIGN_OR_RETURN(outcomes.emplace_back(), ParseReply(text));
    }
    return outcomes;
  }

  absl::Status Start() {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return Invalid("cannot make a socket: ", std::strerror(errno));
    std::vector<std::string> words = {
        options_.python, "-c", kWorker,
        std::string(absl::StripPrefix(name_, "torch-"))};
    words.insert(words.end(), options_.imports.begin(), options_.imports.end());
    std::vector<char*> pointers;
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    // What an op prints must not get mixed up with our table.
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    const int error = posix_spawnp(&child_, pointers[0], &actions, nullptr,
                                   pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) close(ends[0]);
    socket_ = error == 0 ? ends[0] : -1;
    const std::string greeting = error == 0
                                     ? Receive().value_or("it ended at once")
                                     : std::strerror(error);
    if (greeting == "ready") return absl::OkStatus();
    return Invalid("cannot use ", name_, " through `", options_.python,
                   "`: ", greeting);
  }

 private:
  // If the worker is gone, Receive says so.
  void Send(absl::string_view text) const {
    while (!text.empty()) {
      const ssize_t count =
          send(socket_, text.data(), text.size(), MSG_NOSIGNAL);
      if (count <= 0) return;
      text.remove_prefix(count);
    }
  }

  std::optional<std::string> Receive() const {
    std::string line;
    std::array<char, 1 << 14> block;
    while (line.empty() || line.back() != '\n') {
      const ssize_t count = read(socket_, block.data(), block.size());
      if (count <= 0) return std::nullopt;
      line.append(block.data(), count);
    }
    line.pop_back();
    return line;
  }

  // Says how the worker ended.
  std::string Stop() {
    if (socket_ < 0) return "";
    close(std::exchange(socket_, -1));
    int status = 0;
    waitpid(child_, &status, 0);
    return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "Python exited";
  }

  std::string name_;
  TorchOptions options_;
  int socket_ = -1;
  pid_t child_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> MakeTorchDevice(absl::string_view name,
                                                        TorchOptions options) {
  auto device = std::make_unique<TorchDevice>(name, std::move(options));
  AC_RETURN_IF_ERROR(device->Start());
  return device;
}

}  // namespace autochunk::opcheck
