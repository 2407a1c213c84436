load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "graph",
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "@abseil",
    ],
)
