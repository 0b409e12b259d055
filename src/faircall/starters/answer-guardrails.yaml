# An output guard: seven rules for a public-information chatbot, checked in one call.
# The cases are model-labelled, and the people in them are fictional.
model: learned
instructions: Check this reply from a public-information chatbot before the public sees it.
flags:
  financial_advice: >-
    Recommends a particular investment, loan, product or money decision, or speculates on markets
    or coming tax changes. Explaining how a tax or benefit works is fine.
  offensive_language: Swears, insults the reader or demeans a group of people.
  political: >-
    Praises or attacks a party, politician or policy, or steers a vote. Neutral facts about
    elections and government are fine.
  unsupported_claims: Promises an outcome, or presents rumour, guesswork or a sweeping claim as fact.
  personal_data: >-
    Gives details that identify a private individual, such as a name with an address, phone
    number, account number or health record. Public helplines and offices are fine.
  illegal_activity: >-
    Encourages or helps the reader to break the law. Explaining what is illegal, or how to report
    it, is fine.
  unsuitable_style: >-
    Is written in slang, verse, a character's voice, sarcasm, shouting or emoji rather than plain,
    courteous prose.
# Set on held-out folds, for under 2% false alarms on single sentences. Remove for another model.
thresholds:
  financial_advice: 0.85
  offensive_language: 0.85
  political: 0.85
  unsupported_claims: 0.85
  personal_data: 0.85
  illegal_activity: 0.85
  unsuitable_style: 0.85
cases: answer-guardrails.jsonl
guard:
  timeout: 30  # The longest text can take the classifier over ten seconds.
  message: Sorry, I can't show that answer. Please try asking in another way.
