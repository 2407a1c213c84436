cc_library(
    name = "readers",
    testonly = True,
    srcs = ["readers.cc"],
    hdrs = ["readers.h"],
    linkstatic = True,
    deps = ["//formats:internal"],
)

# fuzz/run builds this with --config=fuzz.
cc_binary(
    name = "libfuzzer",
    testonly = True,
    srcs = ["libfuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":readers"],
)

cc_test(
    name = "seeded_test",
    timeout = "long",  # Under the sanitizers.
    srcs = ["seeded_test.cc"],
    data = [
        "//tests:frozen",
        "//tests:printed",
    ],
    deps = [
        ":readers",
        "//tests:support",
    ],
)
