// Shows the tab that the address names, so that links and the back button work.
"use strict";
{
  const tabs = [...document.querySelectorAll(".tab")];

  const show = () => {
    const current = tabs.find((tab) => tab.dataset.tab === location.hash) ?? tabs[0];
    for (const tab of tabs) tab.hidden = tab !== current;
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.hash === current.dataset.tab ? "page" : null;
    }
  };

  addEventListener("hashchange", () => {
    show();
    scrollTo(0, 0);
  });
  show();
}
