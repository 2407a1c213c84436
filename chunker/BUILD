cc_library(
    name = "chunker",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    linkstatic = True,
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//graph",
        "//propagate",
        "//rules",
        "@abseil",
        "@json",
    ],
)

cc_test(
    name = "chunker_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":chunker",
        "//tests:support",
    ],
)
