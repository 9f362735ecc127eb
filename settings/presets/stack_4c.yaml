# Paper B's stack 4c.
extends: stack_4a
model.head: random_forest
