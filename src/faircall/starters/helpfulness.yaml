# A Likert judge: how well does an answer serve its task? The cases are model-labelled.
model: local
instructions: >-
  Rate how well the submission serves the task. Being right matters most.
  Length and confidence earn nothing.
inputs: [task, submission]
scale:
  1: Wrong, beside the point, or a needless refusal.
  2: Touches the task, but is mostly unusable or has a serious error.
  3: Does part of the job, with a clear gap.
  4: Right and usable, with a small gap or some padding.
  5: Right, complete and clear.
# The small embedded model answers in these words, which it handles better than digits.
words: [useless, poor, fair, good, excellent]
cases: helpfulness.jsonl
