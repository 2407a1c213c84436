load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "chunker",
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//graph",
        "//propagate",
        "//rules",
        "@abseil",
        "@json",
    ],
)
