# Paper B's stack 4b.
extends: stack_4a
model.head: svc
