"""A directory that is one library."""

_FILES_PER_BATCH = 12

def batched_library(name, srcs, textual_hdrs = [], **kwargs):
    """A cc_library whose sources are compiled several at a time.

    Most of a file's time goes into the headers and templates that its neighbours need too. So
    names in unnamed namespaces must differ between its files. `--define=batches=no` compiles
    each by itself.

    Args:
      name: The library's.
      srcs: Files that end in .cc.
      textual_hdrs: As for cc_library.
      **kwargs: For cc_library.
    """
    count = (len(srcs) - 1) // _FILES_PER_BATCH + 1
    batches = ["%s.batch%d.cc" % (name, index) for index in range(count)]
    for index, batch in enumerate(batches):
        files = srcs[index * len(srcs) // count:(index + 1) * len(srcs) // count]
        native.genrule(
            name = "%s_batch%d" % (name, index),
            outs = [batch],
            cmd = "printf '#include \"%s/%%s\"\\n' %s >$@" % (native.package_name(), " ".join(files)),
        )
    native.cc_library(
        name = name,
        srcs = select({"//bazel:no_batches": srcs, "//conditions:default": batches}),
        textual_hdrs = srcs + textual_hdrs,
        linkstatic = True,
        # Subsystems and tests register themselves.
        alwayslink = True,
        **kwargs
    )

def cc_layer(name, test_data = [], test_deps = [], test_timeout = "moderate", **kwargs):
    """Makes the library `name` of all sources, and `name`_test of the tests beside them.

    Args:
      name: The library's, which is the directory's.
      test_data: Files that the tests read.
      test_deps: What they need besides the library and //tests:support.
      test_timeout: For the tests, also under the sanitizers.
      **kwargs: For cc_library.
    """
    tests = native.glob(["**/*_test.cc"])
    batched_library(
        name = name,
        srcs = native.glob(["**/*.cc"], exclude = tests),
        hdrs = native.glob(["**/*.h"]),
        **kwargs
    )
    batched_library(
        name = name + "_test_cases",
        testonly = True,
        srcs = tests,
        copts = ["-O0"],
        deps = [name, "//tests:support"] + test_deps,
    )
    native.cc_test(
        name = name + "_test",
        timeout = test_timeout,
        data = test_data,
        deps = [name + "_test_cases"],
    )
