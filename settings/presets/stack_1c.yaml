# Paper B's stack 1c.
extends: stack_1a
model.head: random_forest
