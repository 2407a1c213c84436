config_setting(
    name = "batches",
    define_values = {"batches": "yes"},
    visibility = ["//:project"],
)

# Abseil's types cross our interface, so a project with its own Abseil points this at that.
label_flag(
    name = "abseil",
    build_setting_default = "@abseil",
    visibility = ["//visibility:public"],
)
