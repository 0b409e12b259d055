# Grades the arguments of one tool call. Without `model`, it uses the tool test's own.
instructions: >-
  Rate how well the call's arguments capture what the user wants. They should stand on their own,
  keeping any place, name, date or other detail that the earlier turns gave.
inputs: [input, call]
scale:
  1: They ask for the wrong thing, or invent a detail.
  2: They are on the subject, but lose a detail that the conversation gave.
  3: They keep everything that matters.
words: [wrong, incomplete, faithful]
