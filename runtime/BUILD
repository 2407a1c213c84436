cc_library(
    name = "runtime",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    copts = [
        "-O3",
        "-fno-trapping-math",
        "-fwrapv",  # Integers wrap, as in PyTorch.
    ],
    linkstatic = True,
    visibility = ["//:project"],
    deps = [
        "//base",
        "//graph",
        "@abseil",
        "@eigen",
    ],
)

cc_test(
    name = "runtime_test",
    srcs = ["runtime_test.cc"],
    deps = [
        ":runtime",
        "//tests:support",
    ],
)
