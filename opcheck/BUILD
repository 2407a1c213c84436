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

cc_library(
    name = "opcheck",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["**/*.h"]),
    # Its time goes into the libraries that it checks, so it may as well compile quickly.
    copts = ["-O0"],
    linkstatic = True,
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

cc_test(
    name = "opcheck_test",
    size = "large",  # Under the sanitizers.
    srcs = ["opcheck_test.cc"],
    data = ["//tests:frozen"],
    deps = [
        ":opcheck",
        "//tests:support",
    ],
)
