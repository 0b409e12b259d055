// Draws each chart when it nears the screen, in the colours of the current scheme.
"use strict";
{
  const drawn = new Set();
  const COLOURS = ["color", "gridcolor", "linecolor", "bgcolor", "bordercolor", "family"];
  const axis = {
    gridcolor: "--line",
    zeroline: false,
    fixedrange: true,
    automargin: true,
    ticklabelstandoff: 6,
    title: { standoff: 10, font: { size: 12 } },
  };
  const look = JSON.stringify({
    font: { family: "--sans", size: 12, color: "--muted" },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 8, r: 12, t: 8, b: 8 },
    bargap: 0.15,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: {
      bgcolor: "--surface",
      bordercolor: "--line-strong",
      font: { family: "--sans", color: "--text" },
    },
    showlegend: false,
    xaxis: axis,
    yaxis: axis,
  });

  const draw = (chart) => {
    const tokens = getComputedStyle(chart);
    const resolve = (key, value) =>
      COLOURS.includes(key) && value.startsWith("--") ? tokens.getPropertyValue(value) : value;
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent, resolve);
    const key = chart.parentElement.querySelectorAll(".key input");
    for (const trace of data) trace.visible = key[trace.meta]?.checked ?? true;
    layout.template = { layout: JSON.parse(look, resolve) };
    layout.width = chart.clientWidth;
    layout.height = chart.clientHeight;
    Plotly.react(chart, data, layout, { displayModeBar: false, showTips: false });
    drawn.add(chart);
  };

  // A resize observer reports once at the start too, and again when a tab is shown.
  const sizes = new ResizeObserver((entries) => {
    for (const { target } of entries) if (target.clientWidth) draw(target);
  });
  const nearing = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && sizes.observe(entry.target)),
    { rootMargin: "1200px" },
  );
  for (const chart of document.querySelectorAll(".chart")) {
    nearing.observe(chart);
    chart.parentElement.addEventListener("change", () => draw(chart));
  }
  matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => {
    for (const chart of drawn) if (chart.clientWidth) draw(chart);
  });
}
