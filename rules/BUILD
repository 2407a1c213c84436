load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "rules",
    test_data = ["//tests:frozen"],
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//graph",
        "@abseil",
    ],
)
