"""The review page: its cases, its stored verdicts, and the web application."""
