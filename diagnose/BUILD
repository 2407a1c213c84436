cc_library(
    name = "diagnose",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    linkstatic = True,
    visibility = ["//:project"],
    deps = [
        "//base",
        "//chunker",
        "//graph",
        "//runtime",
        "@abseil",
    ],
)

cc_test(
    name = "diagnose_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":diagnose",
        "//tests:support",
        "//tests/faults",
    ],
)
