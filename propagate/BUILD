load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "propagate",
    visibility = [
        "//chunker:__pkg__",
        "//opcheck:__pkg__",
    ],
    deps = [
        "//graph",
        "//rules",
        "@abseil",
    ],
)
