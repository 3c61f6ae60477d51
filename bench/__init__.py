"""Races between fastclf and its peers. Run `python -m bench --help` in a checkout."""
