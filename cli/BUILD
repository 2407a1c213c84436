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

cc_binary(
    name = "autochunk",
    srcs = glob([
        "*.cc",
        "*.h",
    ]) + ["version.h"],
    # Static, so that one file runs on any Linux and inside any wheel.
    linkopts = select({
        ":sanitize": [],
        "//conditions:default": [
            "-static",
            "-s",
        ],
    }),
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//chunker",
        "//diagnose",
        "//formats",
        "//graph",
        "@abseil",
    ],
)
