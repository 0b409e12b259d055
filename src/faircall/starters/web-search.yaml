# A tool trigger: does the assistant search when it should? The cases are model-labelled.
# Put your application's own system prompt, tools and model here.
model: learned
instructions: >-
  You are a helpful assistant. Use web_search when the answer depends on recent or changing
  facts, such as news, prices, weather, scores or who holds a post now. Answer directly when
  you already know and the answer does not change. If a search needs a detail that the user has
  not given, ask for it first.
tools:
  web_search:
    description: Search the web for up-to-date information.
    parameters:
      type: object
      properties:
        query: {type: string}
      required: [query]
cases: web-search.jsonl
