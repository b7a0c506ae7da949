"""The lab as a page: its panels, the server, the lab inside a tab, and the static site."""
