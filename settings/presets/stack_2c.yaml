# Paper B's stack 2c.
extends: stack_2a
model.head: random_forest
