cc_library(
    name = "rules",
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
    ],
)

cc_test(
    name = "rules_test",
    srcs = ["rules_test.cc"],
    data = ["//tests:frozen"],
    deps = [
        ":rules",
        "//tests:support",
    ],
)
