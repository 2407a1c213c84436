load("//bazel:embed.bzl", "embedded_text")
load("//bazel:layer.bzl", "cc_layer")

embedded_text(
    name = "aten_effects",
    src = "aten_effects.txt",
)

cc_layer(
    name = "graph",
    textual_hdrs = ["aten_effects.inc"],
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "@abseil",
    ],
)
