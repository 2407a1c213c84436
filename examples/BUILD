exports_files(["linear_cross_entropy.fx"])

# A test, so that it keeps working. `bazel run` shows its output.
cc_test(
    name = "custom_op",
    size = "small",
    srcs = ["custom_op.cc"],
    deps = [
        "//chunker",
        "//formats",
        "//graph",
        "//rules",
    ],
)
