filegroup(
    name = "graphs",
    srcs = glob(["graphs/**/*.fx"]),
    visibility = ["//:project"],
)

filegroup(
    name = "frozen",
    srcs = glob(["frozen/*"]),
    visibility = ["//:project"],
)

filegroup(
    name = "printed",
    srcs = glob(["printed/*"]),
    visibility = ["//:project"],
)

cc_library(
    name = "support",
    testonly = True,
    srcs = ["support.cc"],
    hdrs = ["support.h"],
    linkstatic = True,
    visibility = ["//:project"],
    deps = [
        "//diagnose:internal",
        "//formats:internal",
        "@googletest",
    ],
)

cc_test(
    name = "corpus_test",
    srcs = ["corpus_test.cc"],
    data = [":graphs"],
    deps = [":support"],
)

cc_test(
    name = "released_headers_test",
    srcs = ["released_headers_test.cc"],
    deps = [
        "//chunker",
        "//diagnose",
        "//formats",
        "//graph",
        "//rules",
        "@googletest",
    ],
)
