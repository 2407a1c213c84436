load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "diagnose",
    test_deps = ["//tests/faults"],
    visibility = ["//:project"],
    deps = [
        "//base",
        "//chunker",
        "//graph",
        "//runtime",
        "@abseil",
    ],
)
