cc_library(
    name = "faults",
    testonly = True,
    srcs = ["faults.cc"],
    hdrs = ["faults.h"],
    linkstatic = True,
    visibility = ["//:project"],
    deps = ["//rules:internal"],
)

# The Python tests run this.
cc_binary(
    name = "autochunk",
    testonly = True,
    srcs = ["main.cc"],
    deps = [
        ":faults",
        "//cli:commands",
    ],
)
