# The same terms, with their weights kept as they start
extends: terms/maze
meta.frozen: true
