"""MkDocs hooks, which let the same pages read well in a repository's browser and on the built site."""


def on_page_content(html, **_):
    # A bar in a table's code must be escaped for the first, and MkDocs would show the backslash.
    return html.replace(r"\|", "|")
