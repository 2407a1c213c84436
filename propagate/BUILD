cc_library(
    name = "propagate",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    linkstatic = True,
    visibility = [
        "//chunker:__pkg__",
        "//opcheck:__pkg__",
    ],
    deps = [
        "//graph",
        "//rules",
        "@abseil",
    ],
)

cc_test(
    name = "propagate_test",
    srcs = ["propagate_test.cc"],
    deps = [
        ":propagate",
        "//tests:support",
    ],
)
