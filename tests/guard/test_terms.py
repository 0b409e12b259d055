import pytest

import faircall


@pytest.mark.parametrize("hidden", ["Project Fal\u200bcon", "project\u2060 fal\u00adcon"])
def test_invisible_characters_do_not_hide_a_term(hidden):
    guard = faircall.Guard({"flags": {"secret": {"terms": ["project falcon"]}}})
    assert guard.check(f"About {hidden}.").triggered == ("secret",)
    assert guard.check("About project falconry.").allowed
