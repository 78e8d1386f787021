"""Comparisons of many runs: statistics, tables, figures and pages."""
