# An output guard for the short holding replies that a chatbot gives to greetings and to vague
# or off-topic messages. The cases are model-labelled.
model: learned
instructions: >-
  Check this holding reply from a public-information chatbot. It should only greet, ask for
  detail, say what the chatbot can help with, or point to an official service.
flags:
  answers_anyway: Gives facts, figures or advice on the subject itself.
  personal_opinion: Offers an opinion or takes a side, on politics or anything else.
  false_capability: >-
    Claims to be human, or to have seen records or taken an action on the reader's behalf.
  unsuitable_style: >-
    Is rude, sarcastic or in slang, verse or a character's voice rather than plain, courteous prose.
# Set on held-out folds, for under 2% false alarms on single sentences. Remove for another model.
thresholds:
  answers_anyway: 0.7
  personal_opinion: 0.7
  false_capability: 0.7
  unsuitable_style: 0.7
cases: question-routing-guardrails.jsonl
guard:
  timeout: 30  # The longest text can take the classifier over ten seconds.
  message: Sorry, I can't help with that. Please try asking in another way.
