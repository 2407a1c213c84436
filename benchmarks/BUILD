cc_binary(
    name = "memory_benchmark",
    srcs = ["memory_benchmark.cc"],
    data = ["//tests:graphs"],
    deps = [
        "//chunker",
        "//diagnose",
        "//formats",
        "@google_benchmark",
    ],
)

cc_binary(
    name = "pass_benchmark",
    srcs = ["pass_benchmark.cc"],
    deps = [
        "//chunker",
        "//formats",
        "@abseil",
        "@google_benchmark",
    ],
)
