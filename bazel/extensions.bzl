"""The system libraries, for MODULE.bazel."""

load(":repositories.bzl", "autochunk_repositories")

system = module_extension(implementation = lambda _: autochunk_repositories())
