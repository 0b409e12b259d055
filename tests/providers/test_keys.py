"""Where keys come from, where they go, and where they never appear."""

import os
from pathlib import Path

import pytest

import faircall
from tests.fake import Provider
from tests.samples import JUDGE, TOPIC, write_cases, write_definition


def decide(**model):
    return faircall.load(JUDGE | ({"model": model} if model else {})).decide("x")


def test_a_key_comes_from_a_dotenv_file_without_changing_the_environment(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    Path(".env").write_bytes(f'\ufeffOPENAI_API_KEY="{provider.key}"\r\n'.encode())
    Path(".git").mkdir()
    Path("below").mkdir()
    monkeypatch.chdir("below")
    decide()
    assert provider.requests[0].headers["authorization"] == f"Bearer {provider.key}"
    assert "OPENAI_API_KEY" not in os.environ


@pytest.mark.parametrize("root", [None, "project", "project/below"])
def test_no_dotenv_is_read_above_the_repository_or_the_working_folder(provider, monkeypatch, root):
    Path(".env").write_text("OUR_KEY=from-above\n")
    Path("project/below").mkdir(parents=True)
    if root:
        Path(root, ".git").write_text("gitdir: elsewhere\n")
    monkeypatch.chdir("project/below")
    with pytest.raises(faircall.InputError, match="needs a key"):
        decide(name="openai/m", api_key_env="OUR_KEY")


@pytest.mark.skipif(os.name != "posix", reason="Files have no owner's id.")
def test_another_users_dotenv_is_named_and_not_read(provider, monkeypatch, caplog):
    Path(".env").write_text("OUR_KEY=theirs\n")
    monkeypatch.setattr(os, "geteuid", lambda: Path(".env").stat().st_uid + 1)
    with pytest.raises(faircall.InputError, match="needs a key"):
        decide(name="openai/m", api_key_env="OUR_KEY")
    assert caplog.text.count(".env belongs to another user") == 1


def test_the_environment_outranks_the_dotenv_file(provider):
    Path(".env").write_text("OPENAI_API_KEY=stale\n")
    assert decide().score == 1


def test_an_unreadable_dotenv_file_is_named():
    Path(".env").write_text("OPENAI_API_KEY=k\n", encoding="utf-16")
    with pytest.raises(faircall.InputError, match=r"\.env is not UTF-8"):
        decide()


def test_a_missing_key_is_named_before_any_call(provider, monkeypatch, cli):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    result = cli("decide", write_definition("j.yaml", JUDGE), "x", "--model", "azure/ours")
    assert (result.status, provider.requests) == (2, [])
    assert "AZURE_OPENAI_API_KEY" in result.err


@pytest.mark.parametrize(
    ("name", "path"),
    [("openai/m", "/v1"), ("anthropic/m", ""), ("azure/m", ""), ("openrouter/m", "/v1")],
)
def test_an_address_in_a_file_never_gets_the_default_key(provider, name, path):
    with Provider() as other, pytest.raises(faircall.DecisionError):
        decide(name=name, base_url=other.url + path)
    assert provider.key not in str(list(other.requests[0].headers.items()))
    assert provider.requests == []


def test_an_address_gets_the_key_that_it_names(provider, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "ours")
    decide(name="org/model", base_url=f"{provider.url}/open/v1/", api_key_env="OUR_KEY")
    [seen] = provider.requests
    assert (seen.model, seen.headers["authorization"]) == ("org/model", "Bearer ours")


@pytest.mark.parametrize(
    "setting", [{"api_key_env": "sk-hunter2"}, {"base_url": "http://me:hunter2@127.0.0.1:9"}]
)
def test_a_secret_in_a_definition_is_refused_without_being_shown(setting):
    with pytest.raises(faircall.InputError) as caught:
        decide(name="openai/m", **setting)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["127.0.0.1:9", "http://[", "http://127.0.0.1:port"])
def test_a_bad_address_is_an_input_error(url):
    with pytest.raises(faircall.InputError, match="base_url"):
        decide(name="openai/m", base_url=url)


@pytest.mark.parametrize("status", [200, 400, 401])
def test_an_echoed_key_reaches_no_output_or_file(provider, cli, status):
    provider.always(f"Key {provider.key}", status=status, error={"message": f"Key {provider.key}"})
    file = write_definition("t.yaml", TOPIC, cases=write_cases("c.jsonl", [{"input": "x"}]))
    result = cli("eval", file, "--out", "r.json", "--out", "r.csv")
    assert result.status == 3 and "[key]" in result.out
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    shown = result.out + result.err + cli("prompt", file, "--json").out
    assert provider.key.encode() not in b"".join([shown.encode(), *written])


def test_a_placeholder_key_does_not_garble_a_complaint(provider, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "x")
    provider.refuse("max_completion_tokens")
    assert decide(name="m", base_url=f"{provider.url}/open/v1", api_key_env="OUR_KEY").score == 1


@pytest.mark.parametrize("bypass", [False, True])
def test_a_proxy_is_used_unless_the_host_is_exempt(provider, monkeypatch, bypass):
    with Provider() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1" if bypass else "")
        decide()
    assert (len(provider.requests), len(proxy.requests)) == (bypass, not bypass)
    assert provider.url.endswith((provider.requests + proxy.requests)[0].headers["host"])
