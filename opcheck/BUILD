load("//bazel:layer.bzl", "cc_layer")

# Text files that the binary carries, as string literals.
[
    genrule(
        name = "embed_" + name,
        srcs = [source],
        outs = [name + ".inc"],
        cmd = """(printf 'R"embedded('; cat $<; printf ')embedded"') > $@""",
    )
    for name, source in [
        ("known_failures", "failures.txt"),
        ("torch_worker", "torch_worker.py"),
    ]
]

cc_layer(
    name = "opcheck",
    # Its time goes into the libraries that it checks, so it may as well compile quickly.
    copts = ["-O0"],
    test_data = ["//tests:frozen"],
    test_timeout = "long",
    textual_hdrs = [
        "known_failures.inc",
        "torch_worker.inc",
    ],
    visibility = ["//:project"],
    deps = [
        "//base",
        "//chunker",
        "//diagnose",
        "//formats",
        "//graph",
        "//propagate",
        "//rules",
        "//runtime",
        "@abseil",
    ],
)
