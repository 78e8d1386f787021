"""Learners. Each optimises whatever reward it is given. config/learners.py has their table."""
