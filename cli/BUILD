load("//bazel:layer.bzl", "batched_library")

genrule(
    name = "version",
    srcs = ["//:VERSION"],
    outs = ["version.h"],
    cmd = """echo "inline constexpr const char* kVersion = \\"$$(cat $<)\\";" > $@""",
)

config_setting(
    name = "sanitize",
    values = {"platform_suffix": "sanitize"},
)

batched_library(
    name = "commands",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]) + ["version.h"],
    visibility = ["//:project"],
    deps = ["//opcheck:internal"],
)

cc_binary(
    name = "autochunk",
    srcs = ["main.cc"],
    # Static, so that one file runs on any Linux and inside any wheel.
    linkopts = select({
        ":sanitize": [],
        "//conditions:default": [
            "-static",
            "-s",
        ],
    }),
    visibility = ["//visibility:public"],
    deps = [":commands"],
)
