"""Starts real Ollama and llama-server on loopback, each with a home of its own and offline."""

import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from faircall.backends import llama
from faircall.backends.llama.server import gguf_file

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 512
"""Tokens. A small context makes a prompt that is too long cheap to send."""

# Ollama's templates are Go's. SmolLM2's own template has no place for tools.
OLLAMA_TOOLS = """\
{{- if or .System .Tools }}<|im_start|>system
{{ .System }}{{ if .Tools }}

You have access to the following tools:
<tools>{{ .Tools }}</tools>

To use a tool, reply in this format:
<tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call>
If no tool is needed, reply in plain text.{{ end }}<|im_end|>
{{ end }}
{{- range .Messages }}
{{- if eq .Role "tool" }}<|im_start|>user
<tool_response>{{ .Content }}</tool_response><|im_end|>
{{ else if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>[{{ range .ToolCalls -}}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}]</tool_call>{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""
OLLAMA_PLAIN = """\
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
JINJA_TOOLS = Path(llama.__file__).with_name("smollm.jinja").read_text("utf-8")
JINJA_PLAIN = """\
{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}<|im_end|>
{% endfor %}<|im_start|>assistant
"""


@contextmanager
def ollama(home):
    """Gives the address of an Ollama with the models `smol`, and `plain`, which has no tools."""
    address = f"127.0.0.1:{_free_port()}"
    settings = {
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",  # Without it, the server fetches lists of models as it starts.
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
    }
    with _running(["ollama", "serve"], home, settings, f"http://{address}/api/version") as env:
        for name, template in {"smol": OLLAMA_TOOLS, "plain": OLLAMA_PLAIN}.items():
            (home / "Modelfile").write_text(
                f'FROM {gguf_file(SOURCE)}\nTEMPLATE """{template}"""\n'
                "PARAMETER num_thread 1\nPARAMETER temperature 0\n"
            )
            subprocess.run(["ollama", "create", name], cwd=home, env=env, check=True)
        yield f"http://{address}"


@contextmanager
def llama_server(home, template, *options):
    """Gives the address of a llama-server, without `/v1`."""
    port = _free_port()
    command = ["llama-server", "--offline", "--no-ui", "--host", "127.0.0.1", "--port", port]
    command += ["--model", gguf_file(SOURCE), "--jinja", "--chat-template", template]
    command += ["--ctx-size", CONTEXT, "--parallel", 1, "--threads", 1, "--temp", 0, *options]
    with _running(list(map(str, command)), home, {}, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _running(command, home, settings, health):
    """The program gets none of the user's variables. Its web proxy is a socket that answers
    nothing, so a call to the outside goes nowhere, and fails the tests."""
    assert shutil.which(command[0]), f"{command[0]} is not on the PATH. Run `make test-servers`."
    log = home / "server.log"
    with socket.create_server(("127.0.0.1", 0)) as trap, log.open("w") as output:
        proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home)} | settings
        env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy)
        process = subprocess.Popen(
            command, env=env, cwd=home, stdout=output, stderr=output, start_new_session=True
        )
        try:
            limit = time.monotonic() + 120
            while not _answers(health):
                assert process.poll() is None and time.monotonic() < limit, log.read_text()
                time.sleep(0.1)
            yield env
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Ollama runs each model in a child.
            process.wait()
        trap.setblocking(False)
        with suppress(BlockingIOError), trap.accept()[0] as call:
            raise AssertionError(f"{command[0]} called out: {call.recv(200)}")


def _answers(url):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url):
        return True
    return False


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
