"""A run as a small HTML table, which takes its look from the notebook."""

from html import escape

from faircall.evaluation.run import Run


def run_table(run: Run) -> str:
    rows = [
        f"<tr><th>{escape(name)}</th><td>{metric.value:.2f}</td><td>"
        + ("" if metric.low is None else f"{metric.low:.2f} to {metric.high:.2f}")
        + f"</td><td>{metric.n:,}</td></tr>"
        for name, metric in run.metrics.items()
        if "." not in name and metric.value is not None
    ]
    gates = [
        f"<li><b>{'Met' if gate.met else 'Missed'}:</b> "
        f"{escape(gate.why)}; required {escape(gate.requirement)}</li>"
        for gate in run.gates
    ]
    # These classes stop a notebook from reading dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{escape(run.header.name)}</b> on {escape(run.model)}: "
        f"{run.exact_match_count:,} right, {run.failure_count:,} wrong, "
        f"{run.totals.outcomes['unlabelled']:,} unlabelled, "
        f"{run.missing_count:,} without a verdict</p>"
        "<table><thead><tr><th></th><th>Value</th><th>95% interval</th><th>Cases</th></tr></thead>"
        f"<tbody>{''.join(rows)}</tbody></table><ul>{''.join(gates)}</ul></div>"
    )
