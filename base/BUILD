cc_library(
    name = "base",
    srcs = ["bytes.cc"],
    hdrs = [
        "bytes.h",
        "macros.h",
    ],
    linkstatic = True,
    visibility = ["//:project"],
    deps = ["@abseil"],
)
