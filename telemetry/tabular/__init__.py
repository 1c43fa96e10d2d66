"""Read user-edited tables, parse their numbers and dates, and write CSV and TSV files."""
