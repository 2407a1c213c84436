cc_library(
    name = "propagate",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    linkstatic = True,
    visibility = ["//chunker:__pkg__"],
    deps = [
        "//graph",
        "//rules",
        "@abseil",
    ],
)
