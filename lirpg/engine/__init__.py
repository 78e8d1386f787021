"""One loop over one state, for a run, a population and lifetimes. Start with iteration.py."""
