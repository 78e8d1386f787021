"""One reward, learned over the whole lives of many agents. Read `method.py` first."""
