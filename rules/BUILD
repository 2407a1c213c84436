load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "rules",
    public = [
        "registry.h",
        "rule.h",
        "signature.h",
    ],
    public_deps = ["//graph"],
    test = {"data": ["//tests:frozen"]},
    deps = ["//graph:internal"],
)
