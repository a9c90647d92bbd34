// A job's log. The server searches it, and the page holds only a few thousand lines.

const MOST_LINES = 3000;

function logsView(id) {
  const [path, useNewest] = [`/console/jobs/${encodeURIComponent(id)}`, newestOnly()];
  const text = h("input", { type: "search", placeholder: "Search the log", "aria-label": "Search the log", input: guarded(showLatest) });
  const task = h("select", { "aria-label": "Replica", change: guarded(showLatest) }, h("option", { value: "" }, "All replicas"));
  const earlier = h("button", { type: "button", click: guarded(showEarlier) }, "Earlier lines");
  const latest = h("button", { type: "button", click: guarded(showLatest) }, "Latest lines");
  const [lines, count] = [h("div.card.log", { tabindex: 0, role: "log", "aria-label": "Log" }), h("span.dim.grow")];
  const ask = (bounds) => request(`${path}/logs`, { query: { text: text.value, task: task.value, ...bounds } });
  // Where new lines start. It is null while the view is not at the log's end.
  let end = null;
  let hasStarted = false;

  function offerTask(name) {
    if (![...task.options].some((option) => option.value === name)) task.append(h("option", { value: name }, name));
  }
  function line([offset, entry]) {
    const at = text.value ? entry.text.toLowerCase().indexOf(text.value.toLowerCase()) : -1;
    const parts = at < 0 ? entry.text : [entry.text.slice(0, at), h("mark", {}, entry.text.substr(at, text.value.length)), entry.text.slice(at + text.value.length)];
    const time = h("span", { title: entry.time }, new Date(entry.time).toTimeString().slice(0, 8));
    return h(`div.${entry.severity}`, { "data-offset": offset }, time, h("span", { title: entry.task }, entry.task), h("pre", {}, parts));
  }
  function settle(page) {
    new Set(page.entries.map(([, entry]) => entry.task)).forEach(offerTask);
    count.textContent = lines.children.length ? `${lines.children.length} lines shown` : "No line matches.";
  }
  function showLatest() {
    end = null;
    return useNewest(ask(), (page) => {
      lines.replaceChildren(...page.entries.map(line));
      [end, earlier.disabled, lines.scrollTop] = [page.end, !page.isFull, lines.scrollHeight];
      settle(page);
    });
  }
  function showEarlier() {
    end = null;
    return useNewest(ask({ before: lines.firstChild.dataset.offset }), (page) => {
      const first = lines.firstChild;
      lines.prepend(...page.entries.map(line));
      while (lines.children.length > MOST_LINES) lines.lastChild.remove();
      first.scrollIntoView({ block: "end" });
      earlier.disabled = !page.isFull;
      settle(page);
    });
  }
  async function refresh() {
    if (!hasStarted) {
      hasStarted = true;
      await showLatest();
      Object.keys(await request(`${path}/usage`)).forEach(offerTask);
    } else if (end !== null && lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40) {
      await useNewest(ask({ after: end }), (page) => {
        // A full page may have left lines out before it.
        if (page.isFull) lines.replaceChildren();
        lines.append(...page.entries.map(line));
        earlier.disabled &&= !page.isFull && lines.children.length <= MOST_LINES;
        while (lines.children.length > MOST_LINES) lines.firstChild.remove();
        [end, lines.scrollTop] = [page.end, lines.scrollHeight];
        settle(page);
      });
    }
  }
  return { nodes: [h("div.bar", {}, text, task, count, earlier, latest), lines], refresh };
}
