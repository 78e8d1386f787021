# The same terms, with their weights kept as they start
extends: terms/hopper
meta.frozen: true
