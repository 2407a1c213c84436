cc_library(
    name = "base",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-std=c++20"],
    linkstatic = True,
    visibility = ["//:project"],
    deps = ["//bazel:abseil"],
)
