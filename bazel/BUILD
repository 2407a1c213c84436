# Repository rules and build macros.
