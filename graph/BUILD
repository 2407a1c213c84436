cc_library(
    name = "graph",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["**/*_test.cc"],
    ),
    hdrs = glob(["**/*.h"]),
    linkstatic = True,
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "@abseil",
    ],
)

cc_test(
    name = "graph_test",
    srcs = glob(["**/*_test.cc"]),
    deps = [
        ":graph",
        "//tests:support",
    ],
)
