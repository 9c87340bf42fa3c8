"""Sessions in a browser. The server owns the session and draws its frames, and the page only shows them."""
