"""A Griffe extension that shows an attribute's trailing comment in the API reference."""

import griffe


class TrailingComments(griffe.Extension):
    def on_attribute_instance(self, *, attr, **_):
        _, marker, comment = attr.lines[-1].partition("  # ")
        if marker and not attr.docstring and not comment.startswith(("noqa", "type:")):
            attr.docstring = griffe.Docstring(comment, parent=attr)
