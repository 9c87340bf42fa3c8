"""Sessions in a browser. The server owns the session and draws its frames, and the page only shows them.

`server` checks each request and passes it to `handler`, which keeps a `sitting` for each volunteer. The page's own
files are in `page`.
"""
