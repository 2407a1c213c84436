cc_binary(
    name = "client",
    srcs = ["client.cc"],
    copts = ["-std=c++20"],
    deps = [
        "@autochunk//chunker",
        "@autochunk//diagnose",
        "@autochunk//formats",
    ],
)

# Neither of these may build.
cc_library(
    name = "internal_header",
    srcs = ["internal_header.cc"],
    copts = ["-std=c++20"],
    deps = ["@autochunk//chunker"],
)

cc_library(
    name = "internal_target",
    deps = ["@autochunk//chunker:internal"],
)
