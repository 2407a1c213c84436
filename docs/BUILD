cc_binary(
    name = "op_table",
    srcs = ["op_table.cc"],
    deps = ["//chunker:internal"],
)
