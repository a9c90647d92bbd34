// One job: its state, why it failed, and what its replicas used.

/** The platform words a diagnosis as a cause and then titled parts. */
function diagnosis(kind, title, message) {
  const [cause, ...parts] = message.split(/\n(Evidence|Your line|Fix):\s/);
  const part = (name) => parts.includes(name) && parts[parts.indexOf(name) + 1];
  const shown = (name, tag, text = part(name)) => text && [h("h3", {}, name), h(tag, {}, text)];
  const evidence = part("Evidence") && part("Evidence").replace(/^ {2}/gm, "");
  return h(`section.card.${kind}`, {}, h("h2", {}, title), h("p", {}, cause), shown("Fix", "p"), shown("Your line", "pre.well"), shown("Evidence", "pre.well", evidence));
}

function usageCharts(usage) {
  const tasks = Object.entries(usage);
  if (!tasks.length) return empty("No replica has run yet.");
  const start = Math.min(...tasks.map(([, samples]) => samples[0].time));
  const series = (key) => tasks.map(([name, samples], index) => ({ name, color: colour(index), points: samples.map((sample) => [(sample.time - start) / 1000, sample[key]]) }));
  const [memory, limits] = [series("memoryBytes"), series("limitBytes")];
  // A limit far above the use would flatten it.
  const near = limits.find((limit, index) => memory[index].points.some(([, size]) => size > limit.points[0][1] / 2));
  const layout = { x: { title: "seconds", fromZero: true }, width: 620 };
  return [
    chart("Memory", present([memory, near && { ...near, name: "limit", color: "var(--bad)", dashed: true }]), { ...layout, y: { fromZero: true, format: bytes } }),
    chart("CPU cores", series("cores"), { ...layout, y: { fromZero: true, format: (cores) => String(Number(cores.toFixed(2))) } }),
  ];
}

function details(job) {
  const input = job.trainingInput ?? job.predictionInput;
  const output = job.trainingOutput ?? job.predictionOutput ?? {};
  const ran = output.ranWith ?? {};
  const best = output.trials?.find((trial) => trial.finalMetric);
  const code = (text) => text && h("code", {}, text);
  return facts([
    ["Created", moment(job.createTime)],
    ["Ran for", duration(job)],
    ["Attempts", output.attempts > 1 && output.attempts],
    ["Best trial", best && `${best.trialId}, with ${output.hyperparameterMetricTag} ${number(best.finalMetric.objectiveValue)}`],
    ["Runs", code(input.spec ? lastPart(input.spec) : (input.pythonModule ?? input.versionName ?? input.modelName ?? input.uri))],
    ["Arguments", code(input.args?.join(" "))],
    ["Input", code(input.inputPaths?.join(", "))],
    ["Results", code(input.jobDir ?? input.outputPath)],
    ["Predictions", output.predictionCount],
    ["Bad rows", output.errorCount],
    ["Scale tier", input.scaleTier],
    ["Runtime", ran.estimo ? `estimo ${ran.estimo}` : ran.pythonVersion && `${ran.runtimeVersion}, Python ${ran.pythonVersion}`],
    ["Labels", labels(job.labels)],
  ]);
}

function overview(id) {
  const [story, charts] = [h("div.stack"), h("div.stack")];
  async function refresh(job) {
    redraw(story, [job, duration(job)], () => [
      job.errorMessage && diagnosis("bad", job.state === "FAILED" ? "Why it failed" : "Why it was stopped", job.errorMessage),
      card("Details", details(job)),
      job.warnings?.map((warning) => diagnosis("warn", "Warning", warning)),
    ]);
    const usage = await request(`/console/jobs/${encodeURIComponent(id)}/usage`);
    redraw(charts, usage, () => usageCharts(usage));
  }
  return { nodes: [h("div.halves", {}, story, charts)], refresh };
}

function jobView(id, tab = "overview") {
  const path = `/jobs/${encodeURIComponent(id)}`;
  const content = ({ logs: logsView, charts: () => scalarsView([id]), trials: trialsView }[tab] ?? overview)(id);
  const [heading, tabs] = [h("div.bar"), h("nav", { "aria-label": "Views of the job" })];
  const cancel = guarded(() => confirm(`Cancel the job ${id}?`) && request(inProject(`${path}:cancel`), { body: "{}" }).then(refresh));
  async function refresh() {
    const job = await request(inProject(path));
    const canCancel = !job.endTime && job.state !== "CANCELLING";
    redraw(heading, job.state, () => [h("h1", {}, id), badge(job.state), h("span.grow"), canCancel && h("button.danger", { type: "button", click: cancel }, "Cancel job")]);
    const names = present(["Overview", "Logs", job.trainingInput && "Charts", job.trainingInput?.hyperparameters && "Trials"]);
    redraw(tabs, names, () => names.map((name) => h("a", { href: route("jobs", id, name.toLowerCase()), "aria-current": name.toLowerCase() === tab && "page" }, name)));
    await content.refresh(job);
  }
  return { title: id, nodes: [heading, tabs, content.nodes], refresh };
}
