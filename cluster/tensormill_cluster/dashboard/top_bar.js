// Runs on the pages of Dask's dashboard. It adds the build's progress to their top bar, as a link to /build.
(() => {
  const entry = document.createElement("li");
  const link = entry.appendChild(document.createElement("a"));
  link.id = "tensormill-build";
  link.href = "build" + location.search;
  link.textContent = "Build";
  link.title = "Items done, workers, jobs and failures";
  link.style.cssText = "font-weight: bold; white-space: nowrap; font-variant-numeric: tabular-nums";
  document.getElementById("dask-logo").after(entry);
  const bar = document.getElementById("myTopnav");
  for (const one of bar.querySelectorAll("li:not(#dask-logo) > a")) one.style.paddingInline = "10px";
  // The bar floats above the plots, and our entry can make it wrap in a narrow window.
  new ResizeObserver(() => (document.body.style.paddingTop = `max(3rem, ${bar.offsetHeight + 4}px)`)).observe(bar);

  async function refresh() {
    try {
      const { builds } = await (await fetch("build.json" + location.search, { cache: "no-store" })).json();
      const stages = builds.flatMap((build) => build.stages.slice(-1));
      const sum = (name) => stages.reduce((all, stage) => all + stage[name], 0);
      const [done, total, failed] = ["done", "total", "failed"].map((name) => sum(name).toLocaleString("en"));
      const percent = (100 * sum("done")) / (sum("total") || 1);
      link.textContent = stages.length ? `Build: ${done} / ${total}${sum("failed") ? `, ${failed} failed` : ""}` : "Build: starting";
      link.style.background = `linear-gradient(to right, #93c5fd ${percent}%, #dbeafe ${percent}%)`;
      entry.style.display = "";
    } catch {
      entry.style.display = "none";  // No build is running, but another may start on this cluster.
    }
    setTimeout(refresh, entry.style.display ? 3000 : 500);
  }

  refresh();
})();
