// The list of jobs, a page at a time, and the comparison of some.

const STATES = ["QUEUED", "PREPARING", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"];
const MOST_COMPARED = 8;
// These outlast a visit to a job.
const jobsChoice = { text: "", state: "", pages: [], compared: new Set() };

function jobsView() {
  const { pages, compared } = jobsChoice;
  const [list, useNewest] = [h("div"), newestOnly()];
  const turn = (change) => guarded(() => refresh(change()));
  const restart = turn(() => Object.assign(jobsChoice, { text: text.value, state: state.value }).pages.splice(0));
  const text = h("input", { type: "search", placeholder: "Search names and labels", "aria-label": "Search jobs", value: jobsChoice.text, input: restart });
  const options = STATES.map((name) => h("option", { value: name, selected: name === jobsChoice.state }, sentence(name)));
  const state = h("select", { "aria-label": "State", change: restart }, h("option", { value: "" }, "All states"), options);
  const compare = h("button.primary", { type: "button", click: () => (location.hash = route("compare", ...compared)) });
  const newer = h("button", { type: "button", click: turn(() => pages.pop()) }, "Newer");
  const older = h("button", { type: "button", click: turn(() => pages.push(older.value)) }, "Older");

  function showCompared() {
    compare.textContent = compared.size ? `Compare ${compared.size}` : "Compare";
    compare.disabled = !compared.size || compared.size > MOST_COMPARED;
    compare.title = `Tick up to ${MOST_COMPARED} jobs to overlay their charts`;
  }
  function row(job) {
    const id = job.jobId;
    const change = ({ target }) => showCompared(target.checked ? compared.add(id) : compared.delete(id));
    const tick = h("input", { type: "checkbox", "aria-label": `Compare ${id}`, "data-key": `compare ${id}`, checked: compared.has(id), change });
    return [tick, link(id, "jobs", id), badge(job.state), job.kind, moment(job.createTime), duration(job), h("td.wrap", {}, labels(job.labels))];
  }
  function draw({ jobs, older: before }) {
    [newer.disabled, older.disabled, older.value] = [!pages.length, !before, before];
    const hint = text.value || state.value ? "No job matches." : ["There are no jobs yet. Submit one with ", h("code", {}, "estimo jobs submit training NAME --spec spec.yaml --job-dir gs://bucket/out")];
    redraw(list, [jobs, jobs.map(duration), text.value, state.value], () => (jobs.length ? table(["", "Job", "State", "Kind", "Created", "Ran for", "Labels"], jobs.map(row)) : empty(hint)));
  }
  const refresh = () => useNewest(request("/console/jobs", { query: { text: text.value, state: state.value, before: pages.at(-1) ?? "" } }), draw);
  showCompared();
  return { title: "Jobs", nodes: [h("div.bar", {}, h("h1.grow", {}, "Jobs"), text, state, compare), list, h("div.bar", {}, h("span.grow"), newer, older)], refresh };
}

function compareView(...ids) {
  const { nodes, refresh } = scalarsView(ids);
  return { title: "Comparison", nodes: [h("div.bar", {}, h("h1", {}, "Comparison"), ids.map((id) => link(id, "jobs", id))), nodes], refresh };
}
