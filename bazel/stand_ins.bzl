"""Stand-ins for the repositories that Bazel's own WORKSPACE suffix would download.

Bazel skips its default for a name that is already defined. These forward to the native rules.
"""

_FORWARD = "def {rule}(**kwargs):\n    native.{rule}(**kwargs)\n"

def _stand_in(ctx):
    ctx.file("BUILD", ctx.attr.build)
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_stand_in_repository = repository_rule(
    implementation = _stand_in,
    attrs = {"build": attr.string(), "files": attr.string_dict()},
)

def _forwarding(name, package, rules):
    _stand_in_repository(name = name, files = {
        package + "/BUILD": "",
        package + "/defs.bzl": "\n".join([_FORWARD.format(rule = rule) for rule in rules]),
    })

def stand_in_repositories():
    """Defines each stand-in that this version of Bazel asks for."""
    _forwarding("rules_cc", "cc", [
        "cc_binary",
        "cc_import",
        "cc_library",
        "cc_test",
        "cc_toolchain",
        "cc_toolchain_suite",
    ])
    _forwarding("rules_python", "python", ["py_binary", "py_library", "py_runtime", "py_test"])
    _stand_in_repository(
        name = "bazel_skylib",
        files = {"bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n"},
    )
    if int(native.bazel_version.split(".")[0] or "4") < 7:
        _forwarding("rules_java", "java", [
            "java_binary",
            "java_import",
            "java_library",
            "java_runtime",
            "java_toolchain",
        ])
        _stand_in_repository(name = "remote_coverage_tools", build = "\n".join([
            'filegroup(name = "{}", visibility = ["//visibility:public"])'.format(name)
            for name in ["coverage_report_generator", "lcov_merger"]
        ]))
