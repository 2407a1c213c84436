"""Text files that the binary carries."""

def embedded_text(name, src):
    """Makes `name`.inc, which is the file `src` as a C++ string literal.

    Args:
      name: The output's, without its extension.
      src: A text file.
    """
    native.genrule(
        name = "embed_" + name,
        srcs = [src],
        outs = [name + ".inc"],
        cmd = """(printf 'R"embedded('; cat $<; printf ')embedded"') > $@""",
    )
