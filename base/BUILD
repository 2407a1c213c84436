cc_library(
    name = "base",
    srcs = ["bytes.cc"],
    hdrs = [
        "bytes.h",
        "macros.h",
    ],
    visibility = ["//:project"],
    deps = ["@abseil"],
)
