# Repository rules and build macros.

config_setting(
    name = "no_batches",
    define_values = {"batches": "no"},
    visibility = ["//:project"],
)
