# The same terms, with their weights kept as they start
extends: terms/cartpole
meta.frozen: true
