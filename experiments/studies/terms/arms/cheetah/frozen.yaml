# The same terms, with their weights kept as they start
extends: terms/cheetah
meta.frozen: true
