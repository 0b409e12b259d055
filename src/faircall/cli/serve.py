"""faircall serve"""

from pathlib import Path
from typing import Annotated, Literal

from faircall.cli import options as o
from faircall.cli.output import say
from faircall.cli.parameters import Argument, Option
from faircall.providers.environment import setting
from faircall.server.app import Setup, serve
from faircall.server.middleware import TOKEN_VARIABLE

_UPSTREAM = "Proxy chat completions to this provider (openai), model (local) or API address."
_HOLD = "Checked text to hold back. With 1, each part waits for the next to pass."
_TRUST = "Also leave tool or assistant turns unchecked. With none, check system and schemas too."


def command(
    definitions: Annotated[
        list[str] | None, Argument(metavar="DEF...", help="Guards to offer at /v1/check/NAME.")
    ] = None,
    model: o.Model = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Beyond loopback, set FAIRCALL_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8400,
    upstream: Annotated[str | None, Option(metavar="WHERE", help=_UPSTREAM)] = None,
    upstream_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable that holds the upstream's key.")
    ] = None,
    inputs: Annotated[
        list[str] | None, Option("--input", metavar="DEF", help="A guard on the proxy's requests.")
    ] = None,
    outputs: Annotated[
        list[str] | None, Option("--output", metavar="DEF", help="A guard on the proxy's replies.")
    ] = None,
    trust: Annotated[list[str] | None, Option(metavar="PART", help=_TRUST)] = None,
    stream_by: Annotated[
        Literal["sentence", "paragraph"], Option(help="How a streamed reply is released.")
    ] = "sentence",
    hold: Annotated[int, Option(min=0, metavar="CHARS", help=_HOLD)] = 1,
    log: Annotated[
        Path | None, Option(metavar="DIR", help="Keep each text and result in DIR/NAME.jsonl.")
    ] = None,
    max_body: Annotated[int, Option(min=1, metavar="BYTES", help="Larger gets 413.")] = 2**20,
    max_in_flight: Annotated[int, Option(min=1, metavar="N", help="More get 503.")] = 1024,
    drain: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long shutdown waits for requests.")
    ] = 30,
) -> None:
    checks, before, after = (
        [o.decision_from(reference, model) for reference in references or ()]
        for references in (definitions, inputs, outputs)
    )
    setup = Setup(
        checks=checks,
        inputs=before,
        outputs=after,
        upstream=upstream,
        upstream_key_env=upstream_key_env,
        trusted=trust or (),
        unit=stream_by,
        hold=hold,
        host=host,
        port=port,
        token=setting(TOKEN_VARIABLE),
        max_body=max_body,
        max_in_flight=max_in_flight,
        drain=drain,
        log=log,
    )

    def ready(url: str) -> None:
        lines = [f"Serving on {url}"]
        lines += [f"  POST /v1/check/{n} ({d.model.name})" for n, d in setup.decisions.items()]
        lines += ["  POST /v1/chat/completions"] * bool(upstream)
        say("\n".join([*lines, "  GET  /health, /metrics, /openapi.json"]))

    serve(setup, ready)
