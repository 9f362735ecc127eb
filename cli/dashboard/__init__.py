"""The page of `histoline monitor`, and its server."""
