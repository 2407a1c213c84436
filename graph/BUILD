load("//bazel:embed.bzl", "embedded_text")
load("//bazel:layer.bzl", "cc_layer")

embedded_text(
    name = "aten_effects",
    src = "aten_effects.txt",
)

cc_layer(
    name = "graph",
    public = [
        "builder.h",
        "graph.h",
        "verifier.h",
        # The types that those, and the other layers' public headers, expose.
        "argument.h",
        "dtype.h",
        "loop.h",
        "node.h",
        "schema.h",
        "sym_int.h",
        "type.h",
        "views.h",
    ],
    textual_hdrs = ["aten_effects.inc"],
    deps = [],
)
