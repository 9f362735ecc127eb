"""The files that each run leaves for people: tables, figures and the HTML report."""
