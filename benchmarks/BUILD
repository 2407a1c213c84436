cc_binary(
    name = "memory_benchmark",
    srcs = ["memory_benchmark.cc"],
    data = ["//tests:graphs"],
    deps = [
        "//diagnose:internal",
        "//formats",
        "@google_benchmark",
    ],
)

cc_binary(
    name = "pass_benchmark",
    srcs = ["pass_benchmark.cc"],
    deps = [
        "//base",
        "//chunker",
        "//formats",
        "@google_benchmark",
    ],
)
