# Everything in this repository. A target that is visible to this group alone is internal.
package_group(
    name = "project",
    packages = ["//..."],
)

exports_files(["VERSION"])
