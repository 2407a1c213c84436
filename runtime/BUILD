load("//bazel:layer.bzl", "cc_layer")

cc_layer(
    name = "runtime",
    copts = [
        "-O3",
        "-fno-trapping-math",
        "-fwrapv",  # Integers wrap, as in PyTorch.
    ],
    deps = [
        "//graph:internal",
        "@eigen",
    ],
)
