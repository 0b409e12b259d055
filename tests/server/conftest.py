from contextlib import ExitStack

import pytest

from tests.guards import serving, terms


@pytest.fixture
def proxy(provider):
    """Starts a proxy before the fake, by default with forbidden terms on both sides."""
    with ExitStack() as stack:

        def start(**settings):
            usual = {"inputs": [terms()], "outputs": [terms()], "upstream": "openai"}
            return stack.enter_context(serving(**usual | settings))

        yield start
