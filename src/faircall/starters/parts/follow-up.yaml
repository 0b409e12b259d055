# Tells a follow-up question from an answer. Without `model`, it uses the tool test's own.
instructions: Say what the assistant's reply does with the user's latest message.
inputs: [input, reply]
choice:
  ask: Holds back the answer, and asks the user for a detail that it needs first.
  answer: Answers, declines or chats. A closing offer of more help does not make it a question.
