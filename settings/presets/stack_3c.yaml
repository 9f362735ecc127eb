# Paper B's stack 3c.
extends: stack_3a
model.head: random_forest
