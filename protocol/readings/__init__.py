"""Breath readings, entered at the console or imported from a spreadsheet."""
