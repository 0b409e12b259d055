# The start for the Presidio benchmarks. Its flags are those of the case file.
model: local
instructions: Check this text for personal data, and say which kinds it holds.
reason: false
flags:
  name: The name of a person.
  address: A street address or a postcode.
  contact: An email address or a phone number.
  financial: A credit card number or a bank account number.
  identifier: An identity number, such as for a driving licence or social security, or an IP address.
