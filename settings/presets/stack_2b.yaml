# Paper B's stack 2b.
extends: stack_2a
model.head: svc
