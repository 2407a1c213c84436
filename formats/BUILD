cc_library(
    name = "formats",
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
        "@abseil",
        "@json",
        "@minizip",
    ],
)

cc_test(
    name = "formats_test",
    srcs = glob(["*_test.cc"]),
    data = [
        "//tests:frozen",
        "//tests:printed",
    ],
    deps = [
        ":formats",
        "//tests:support",
    ],
)
