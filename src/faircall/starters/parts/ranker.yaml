# Labels the turns that `faircall mine` finds. `faircall init ranker` copies it for editing.
instructions: >-
  An assistant has the tool described. Rate how much it needs that tool for the user's latest
  message, the input. Small talk, writing, reasoning and lasting general knowledge need no tool.
inputs: [tool, input]
scale:
  -5: Surely no call. The assistant can reply well without the tool.
  0: It could go either way.
  5: Surely a call. A good reply depends on the tool.
extras:
  call_expected: The assistant should call the tool now.
  follow_up_expected: The assistant should first ask the user for a missing detail.
