# Finds the tools that ./dev needs, and installs those that are missing: into .tools/ where it
# can, and otherwise with apt. Sourced with $root set.
# shellcheck shell=bash disable=SC2034,SC2154

tools=$root/.tools

say() { echo "dev: $*" >&2; }
has() { command -v "$1" >/dev/null; }

apt_install() {
  if ! has apt-get; then
    say "please install what Debian calls: $*"
    exit 1
  fi
  say "installing with apt: $*"
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# conda_install DIRECTORY PACKAGE...: fails if there is no conda, or it cannot.
conda_install() {
  local conda prefix=$tools/$1
  shift
  conda=$(find_conda) || return 1
  say "installing from conda-forge into ${prefix#"$root"/}: $*"
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
}

need_libraries() {
  local missing=() pair prefix
  has g++ || missing+=(g++)
  has pkg-config || missing+=(pkg-config)
  for pair in absl_statusor:libabsl-dev eigen3:libeigen3-dev gmock_main:libgmock-dev \
    benchmark:libbenchmark-dev nlohmann_json:nlohmann-json3-dev minizip:libminizip-dev zlib:zlib1g-dev \
    protobuf-lite:libprotobuf-dev; do
    pkg-config --exists "${pair%:*}" 2>/dev/null || missing+=("${pair#*:}")
  done
  g++ -E -x c++ - <<<'#include <utf8cpp/utf8/core.h>' &>/dev/null || missing+=(libutfcpp-dev)
  prefix=$(pkg-config --variable=prefix protobuf-lite 2>/dev/null || echo /usr)
  [ -x "$prefix/bin/protoc" ] || missing+=(protobuf-compiler)
  [ -e "$prefix/include/onnx/onnx.proto" ] || missing+=(libonnx-dev)
  [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
}

bazel_major() { bazel --version 2>/dev/null | sed -n 's/^bazel \([0-9]*\).*/\1/p'; }

# Bazel 8 and later need C++ rules that have to be downloaded. Debian's reports no version.
bazel_fits() {
  has bazel || return 1
  case $(bazel --version 2>/dev/null) in
    "bazel "[4-7].* | "bazel no_version") return 0 ;;
    *) return 1 ;;
  esac
}

need_bazel() {
  if [ ! -x "$tools/bazel/bin/bazel" ]; then
    bazel_fits && return
    if ! conda_install bazel bazel=7.7.1; then
      apt_install bazel-bootstrap default-jdk-headless
      PATH=/usr/bin:$PATH
      return
    fi
  fi
  # Its launcher looks for its JDK on PATH.
  PATH=$tools/bazel/bin:$PATH
}

# In a subshell, so that Bazel's directory is on nothing else's PATH.
run_bazel() (
  need_libraries
  need_bazel
  local flags=()
  case $(bazel_major) in 6 | 7) flags=(--noenable_bzlmod) ;; esac
  bazel --max_idle_secs=600 "$1" "${flags[@]}" "${@:2}"
)

# The PyTorch to use, and the folder under .tools/ that has it.
torch_version=2.14
environment=python

# choose_torch VERSION: each other version has a folder of its own.
choose_torch() {
  if ! [[ $1 =~ ^[0-9]+\.[0-9]+(\.[0-9]+)?$ ]]; then
    say "--torch takes a version such as 2.16 or 2.11.0, not '$1'"
    exit 2
  fi
  [ "$1" = "$torch_version" ] || environment=torch-$1
  torch_version=$1
}

need_python() {
  local prefix=$tools/$environment
  python=$prefix/bin/python
  if ! "$python" -c 'import importlib.util as u; assert u.find_spec("torch")' 2>/dev/null &&
    ! conda_install "$environment" "pytorch-cpu=$torch_version" pip; then
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    # Inductor compiles against Python's headers.
    python3 -c 'import os, sysconfig as s; assert os.path.exists(s.get_path("include") + "/Python.h")' \
      2>/dev/null || apt_install python3-dev
    say "installing PyTorch $torch_version with pip into .tools/$environment"
    python3 -m venv "$prefix"
    "$python" -m pip install --quiet "torch==$torch_version.*" >&2
  fi
  if ! cmp -s python/requirements-dev.txt "$prefix/requirements-dev.txt"; then
    say "installing with pip into .tools/$environment: $(grep -v '^#' python/requirements-dev.txt | xargs)"
    local install=("$python" -m pip install --quiet --root-user-action=ignore)
    # Or pip may change PyTorch to suit another package.
    "${install[@]}" "torch==$torch_version.*" -r python/requirements-dev.txt >&2
    # PyPI's PyTorch brings the Triton that it needs, and conda-forge's has none.
    "$python" -m pip show --quiet triton 2>/dev/null ||
      "${install[@]}" 'triton==3.8.*; platform_system == "Linux"' >&2
    cp python/requirements-dev.txt "$prefix/"
  fi
}

# For libFuzzer. Clang before 16 lacks parts of C++20.
need_clang() {
  for clang in clang-{21..16} clang; do
    has "$clang" && [ "$("$clang" -dumpversion | cut -d. -f1)" -ge 16 ] &&
      compgen -G "$("$clang" -print-resource-dir)/lib/*/libclang_rt.fuzzer*.a" >/dev/null && return
  done
  local version=16
  apt-cache show clang-16 >/dev/null 2>&1 || version=19
  apt_install "clang-$version" "libclang-rt-$version-dev"
  clang=clang-$version
}

need_linters() {
  need_python
  # From PyPI, whose versions are pinned, since each release formats and warns differently.
  clang_format=$tools/python/bin/clang-format
  clang_tidy=$tools/python/bin/clang-tidy
  buildifier=$(command -v buildifier || echo "$tools/buildifier/bin/buildifier")
  if [ ! -x "$buildifier" ] && ! conda_install buildifier buildifier=8.5.1; then
    say "please put buildifier on PATH, or install micromamba"
    exit 1
  fi
  # The native C++ rules are used on purpose: loading them would mean downloading them.
  buildifier_warnings=-native-cc-binary,-native-cc-info,-native-cc-library,-native-cc-test
}
