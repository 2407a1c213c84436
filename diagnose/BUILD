load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "diagnose",
    public = ["bisect.h"],
    public_deps = ["//chunker"],
    test = {"deps": ["//tests/faults"]},
    deps = [
        "//chunker:internal",
        "//runtime:internal",
    ],
)
