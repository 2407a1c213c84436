workspace(name = "autochunk")

load("//bazel:repositories.bzl", "autochunk_repositories")

autochunk_repositories()
