# Paper B's stack 1b.
extends: stack_1a
model.head: svc
