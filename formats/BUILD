load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "formats",
    test_data = [
        "//tests:frozen",
        "//tests:printed",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//graph",
        "@abseil",
        "@json",
        "@minizip",
    ],
)
