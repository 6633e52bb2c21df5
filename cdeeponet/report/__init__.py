"""Offline HTML pages with pictures of bands."""
