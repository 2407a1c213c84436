"""A repository with one cc_library, named like it, for libraries that pkg-config knows."""

_BUILD = """cc_library(
    name = "{name}",
    hdrs = glob(["include/**"], allow_empty = True),
    includes = {includes},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _query(ctx, flag):
    result = ctx.execute(["pkg-config", flag] + ctx.attr.modules)
    if result.return_code != 0:
        fail("pkg-config cannot find {}; ./dev build installs it.\n{}".format(
            ", ".join(ctx.attr.modules),
            result.stderr,
        ))
    return [word for word in result.stdout.strip().split(" ") if word]

def _pkg_config_repository(ctx):
    includes = []
    for flag in _query(ctx, "--cflags-only-I"):
        includes.append("include/{}".format(len(includes)))
        ctx.symlink(flag[len("-I"):], includes[-1])

    # A group, because static archives need each other in an order that pkg-config does not give.
    libs = _query(ctx, "--libs")
    linkopts = ["-Wl,--start-group"] + libs + ["-Wl,--end-group"] if libs else []
    ctx.file("BUILD", _BUILD.format(name = ctx.name.replace("+", "~").split("~")[-1], includes = includes, linkopts = linkopts))

pkg_config_repository = repository_rule(
    implementation = _pkg_config_repository,
    attrs = {"modules": attr.string_list(mandatory = True)},
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)
