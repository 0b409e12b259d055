# A Likert judge: how positive is a text? The cases are model-labelled.
model: local
instructions: Rate how the writer feels about what they are reviewing.
scale:
  1: Strongly negative.
  2: Somewhat negative.
  3: Neutral, or evenly mixed.
  4: Somewhat positive.
  5: Strongly positive.
# The small embedded model answers in these words, which it handles better than digits.
words: [terrible, bad, okay, good, great]
cases: sentiment.jsonl
