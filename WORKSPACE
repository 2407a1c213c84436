workspace(name = "autochunk")

load("//bazel:repositories.bzl", "autochunk_repositories")
load("//bazel:stand_ins.bzl", "stand_in_repositories")

# So that our own build downloads nothing.
stand_in_repositories()

autochunk_repositories()
