load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "propagate",
    deps = ["//rules:internal"],
)
